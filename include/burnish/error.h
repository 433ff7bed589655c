#pragma once

#include <stdexcept>

namespace burnish {

/// A failure caused by input. The message names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A model that cannot be loaded.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// Thrown out of long work when the check given to `set_interrupt_check` asks for it.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

/// Long work calls `check` now and then, on the thread that started the work, and stops when it returns true.
/// There is one check for the process; nullptr removes it.
void set_interrupt_check(bool (*check)());

}  // namespace burnish
