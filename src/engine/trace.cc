#include "engine/trace.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/hash.h"

namespace burnish::engine {
namespace {

/// Adds the sizes among `found` to the symbols.
bool has_same_answer(const Trace::Question& question, const Tensor& found, std::vector<int64_t>& symbols) {
  const Tensor& answer = question.answer;
  if (found.shape() != answer.shape()) return false;
  if (!question.gives_sizes) return std::memcmp(found.data(), answer.data(), answer.bytes()) == 0;
  const Tensor wide = found.as(DType::Int64);
  for (size_t i = 0; const int64_t size : wide.values<int64_t>()) {
    const int64_t recorded = answer.values<int64_t>()[i++];
    if (may_be_symbol(recorded) ? !may_be_symbol(size) : size != recorded) return false;
    if (may_be_symbol(size)) symbols.push_back(size);
  }
  return true;
}

/// Null if a guard fails.
std::shared_ptr<const Program> bind_step(const Trace::Step& step, uint64_t step_key, std::span<const int64_t> symbols,
                                         BindingCache& bindings) {
  if (symbols.empty()) return step.plan->bind(symbols);
  const uint64_t key = hash_combine(step_key, hash_bytes(symbols.data(), symbols.size_bytes()));
  if (auto bound = bindings.find(key)) return std::move(*bound);
  std::shared_ptr<const Program> program = step.conditions.check(symbols) ? step.plan->bind(symbols) : nullptr;
  if (program != nullptr) bindings.insert(key, program, program->own_bytes() + 1024);
  return program;
}

}  // namespace

void Trace::find_last_uses() {
  std::vector<bool> is_read_later(slots.size());
  for (const size_t slot : results) is_read_later[slot] = true;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    for (const auto* used : {&step->inputs, &step->outputs}) {
      for (const size_t slot : *used) {
        if (!is_read_later[slot]) step->dropped.push_back(slot);
        is_read_later[slot] = true;
      }
    }
    if (step->question) is_read_later[step->question->slot] = true;
  }
}

const Tensor& Replay::seed() {
  if (!drawn_seed) {
    std::random_device entropy;
    drawn_seed = Tensor(Shape{}, std::vector{std::uniform_int_distribution<int64_t>()(entropy)});
  }
  return drawn_seed;
}

std::optional<std::vector<Tensor>> Replay::follow(const Trace& trace) {
  // The tensors of the caller and of the trace are only pointed at.
  std::vector<const Tensor*> tensors;
  tensors.reserve(trace.slots.size());
  for (const auto& [name, feed] : feeds) tensors.push_back(&feed);
  std::vector<Tensor> computed(trace.slots.size());
  for (size_t slot = feeds.size(); slot < trace.slots.size(); ++slot) {
    const Trace::Slot& source = trace.slots[slot];
    tensors.push_back(source.is_seed ? &seed() : source.constant ? &source.constant : &computed[slot]);
  }
  const auto leave = [&] {
    for (size_t slot = 0; slot < computed.size(); ++slot) {
      if (computed[slot]) known[trace.slots[slot].key] = std::move(computed[slot]);
    }
    return std::nullopt;
  };

  std::vector<int64_t> sizes = symbols;
  for (const Trace::Step& step : trace.steps) {
    if (step.plan != nullptr) {
      const auto program = bind_step(step, hash_combine(trace.id, &step - trace.steps.data()), sizes, bindings);
      if (program == nullptr) return leave();
      if (std::ranges::all_of(step.outputs, [&](size_t slot) { return known.contains(trace.slots[slot].key); })) {
        for (const size_t slot : step.outputs)
          computed[slot] = std::move(known.extract(trace.slots[slot].key).mapped());
      } else {
        std::vector<Tensor> inputs;
        inputs.reserve(step.inputs.size());
        for (const size_t slot : step.inputs) inputs.push_back(*tensors[slot]);
        std::vector<Tensor> outputs = program->run(inputs, hooks);
        for (size_t i = 0; i < outputs.size(); ++i) computed[step.outputs[i]] = std::move(outputs[i]);
      }
    } else if (!step.conditions.check(sizes)) {
      return leave();
    }
    if (step.question && !has_same_answer(*step.question, *tensors[step.question->slot], sizes)) return leave();
    for (const size_t slot : step.dropped) computed[slot] = {};
  }

  // The caller may change a result, so none shares memory with the model, the inputs or another result.
  std::vector<Tensor> results;
  results.reserve(trace.results.size());
  for (const size_t slot : trace.results) {
    results.push_back(computed[slot] ? std::exchange(computed[slot], {}) : tensors[slot]->clone());
    tensors[slot] = &results.back();
  }
  return results;
}

}  // namespace burnish::engine
