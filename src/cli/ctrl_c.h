#pragma once

namespace burnish::cli {

constexpr int kInterruptedStatus = 130;

/// Makes Ctrl-C interrupt the library's work.
void catch_ctrl_c();
bool ctrl_c_pressed();

}  // namespace burnish::cli
