// A run looks up a few rows of a language model's table of tokens, which is much of the model. So a large table that is
// still in its file is read by rows, as they are asked for. That also spares a second copy where the head is tied to
// it.
#pragma once

#include <memory>

#include "runtime/program.h"

namespace burnish {

/// Whether a Gather looks up rows of such a table, which is its first operand.
bool reads_by_rows(const Operation& operation, Value table, const Device& device);

/// The operation's kernel, which needs no address for the table.
std::unique_ptr<Kernel> reading_by_rows(std::unique_ptr<Kernel> gather, const Operation& operation, Value table,
                                        Runtime& runtime);

}  // namespace burnish
