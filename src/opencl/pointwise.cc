// The launches of pointwise chains and copies.
#include <algorithm>
#include <bit>
#include <map>

#include "base/error.h"
#include "opencl/pointwise_source.h"

namespace burnish::opencl {
namespace {

std::vector<View> all_operands(const Operation& operation) {
  std::vector<View> operands = operation.inputs;
  operands.insert(operands.end(), operation.outputs.begin(), operation.outputs.end());
  return operands;
}

void build_formula(LaunchBuilder& builder, const PointwiseAttrs& attrs, const std::vector<View>& operands) {
  const Operation& operation = builder.operation();
  const size_t stored_results = operation.outputs.size() - attrs.summed_results;
  const Division division(builder, merged_axes(attrs, operands), operands[0].size());
  const PointwiseSource source = pointwise_source(builder, attrs, operands, division, Parts::One);
  const int64_t items = element_count(division.items);
  const bool has_partials = attrs.summed_results > 0 && division.partial_sums().size != 1;

  std::vector<Array> results;
  for (size_t i = 0; i < operation.outputs.size(); ++i) {
    results.push_back(i >= stored_results && has_partials ? builder.scratch(items) : builder.output(i));
  }
  Arguments arguments;
  for (size_t i = 0; i < operation.inputs.size(); ++i) arguments.emplace_back(builder.input(i));
  arguments.insert(arguments.end(), results.begin(), results.end());
  arguments.emplace_back(builder.table(source.table));
  for (const int number : division.numbers()) arguments.emplace_back(number);
  builder.launch(builder.generated(source.text, "pointwise"), items, std::move(arguments));
  for (size_t i = stored_results; has_partials && i < results.size(); ++i) {
    reduce_axis(builder, results[i], builder.output(i), division.partial_sums());
  }
}

/// Launches kernels/transpose.cl, if the copy is one for it.
bool launch_transposition(LaunchBuilder& builder, std::vector<LoopAxis> axes, DType bits) {
  constexpr int64_t kSide = 32;
  const auto take_contiguous = [&](size_t operand) -> std::optional<LoopAxis> {
    const auto found = std::ranges::find_if(axes, [&](const LoopAxis& axis) { return axis.strides[operand] == 1; });
    if (found == axes.end() || found->size < kSide / 2) return std::nullopt;
    const LoopAxis axis = *found;
    axes.erase(found);
    return axis;
  };
  const std::optional<LoopAxis> columns = take_contiguous(0);
  const std::optional<LoopAxis> rows = take_contiguous(1);
  if (!columns || !rows || builder.hardware().style != Style::Desktop) return false;

  int64_t tiles = ceil_div(rows->size, kSide) * ceil_div(columns->size, kSide);
  std::vector<int> others;
  for (const LoopAxis& axis : axes) {
    others.insert(others.end(), {narrow(axis.size), narrow(axis.strides[0]), narrow(axis.strides[1])});
    tiles *= axis.size;
  }
  const std::string source =
      fmt::format("{}#define SIDE {}\n{}", preamble(builder.tiling(), bits), kSide, kernel_file("transpose.cl"));
  builder.launch_teams(builder.generated(source, "transpose"), tiles,
                       {builder.input(0), builder.output(0), others.empty() ? Array() : builder.table(others),
                        narrow(axes.size()), rows->size, columns->size, rows->strides[0], columns->strides[1]});
  return true;
}

/// One of the operations that share a launch.
struct Part {
  const BoundOperation* bound;
  Division division;
  std::vector<int> table;
};

void launch_parts(LaunchBuilder& builder, const std::string& source, const std::vector<Part>& parts) {
  const BoundOperation& model = *parts[0].bound;
  const std::vector<View> operands = all_operands(model.operation);
  const size_t stored = operands.size() - model.operation.attrs<PointwiseAttrs>().summed_results;
  std::vector<int> entries;
  std::vector<int> own_tables;
  std::vector<std::vector<Segment>> partial_sums(operands.size());
  int64_t items = 0;
  for (const auto& [bound, division, table] : parts) {
    const int64_t own_items = element_count(division.items);
    entries.push_back(narrow(items));
    entries.push_back(narrow(parts.size() * part_entry_size(operands.size()) + own_tables.size()));
    for (const int number : division.numbers()) entries.push_back(number);
    for (size_t i = 0; i < operands.size(); ++i) {
      const auto position = static_cast<int64_t>(bound->addresses[i].offset / size_of(operands[i].dtype));
      append_long(entries, i < stored ? position : items);
      if (i >= stored) partial_sums[i].push_back({items, own_items, position});
    }
    own_tables.insert(own_tables.end(), table.begin(), table.end());
    // No work-group is divided between two operations.
    items += round_up(own_items, builder.tiling().group);
  }
  entries.insert(entries.end(), own_tables.begin(), own_tables.end());

  const auto buffer_of = [&](size_t i) {
    return Array{Array::Fixed, 0, model.addresses[i].buffer, static_cast<int64_t>(size_of(operands[i].dtype))};
  };
  std::vector<Array> arrays;
  for (size_t i = 0; i < operands.size(); ++i) arrays.push_back(i < stored ? buffer_of(i) : builder.scratch(items));
  Arguments arguments(arrays.begin(), arrays.end());
  arguments.insert(arguments.end(), {builder.table(entries), narrow(parts.size())});
  builder.launch(builder.generated(source, "pointwise"), items, std::move(arguments));
  for (size_t i = stored; i < operands.size(); ++i) sum_segments(builder, arrays[i], buffer_of(i), partial_sums[i]);
}

}  // namespace

void build_copy(LaunchBuilder& builder) {
  constexpr DType kBits[] = {DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};
  std::vector<View> operands = all_operands(builder.operation());
  for (View& operand : operands) operand.dtype = kBits[std::countr_zero(size_of(operand.dtype))];
  builder.set_name("copy");
  const PointwiseAttrs attrs{operands[0].shape, {{}, {0}}};
  if (!launch_transposition(builder, merged_axes(attrs, operands), operands[0].dtype)) {
    build_formula(builder, attrs, operands);
  }
}

void build_pointwise(LaunchBuilder& builder) {
  builder.set_name("pointwise");
  build_formula(builder, builder.operation().attrs<PointwiseAttrs>(), all_operands(builder.operation()));
}

void build_pointwise_together(LaunchBuilder& builder, std::span<const BoundOperation> operations) {
  builder.set_name("pointwise");
  int64_t elements = 0;
  for (const BoundOperation& bound : operations)
    elements += element_count(bound.operation.attrs<PointwiseAttrs>().shape);
  // By source and buffers.
  std::map<std::pair<std::string, std::vector<Buffer*>>, std::vector<Part>> launches;
  for (const BoundOperation& bound : operations) {
    const auto& attrs = bound.operation.attrs<PointwiseAttrs>();
    const std::vector<View> operands = all_operands(bound.operation);
    Division division(builder, merged_axes(attrs, operands), elements);
    PointwiseSource source = pointwise_source(builder, attrs, operands, division, Parts::Many);
    std::vector<Buffer*> buffers;
    for (const Address& address : bound.addresses) buffers.push_back(address.buffer);
    launches[{std::move(source.text), buffers}].push_back({&bound, std::move(division), std::move(source.table)});
  }
  for (const auto& launch : launches) {
    builder.with_own_scratch([&] { launch_parts(builder, launch.first.first, launch.second); });
  }
}

bool arguments_fit(const Operation& operation, const Hardware& hardware) {
  constexpr size_t kArrayBytes = sizeof(cl_mem) + sizeof(cl_long);
  return (operation.inputs.size() + operation.outputs.size() + 1) * kArrayBytes + 6 * sizeof(cl_int) <=
         hardware.argument_bytes;
}

void build_random(LaunchBuilder& builder) {
  const int64_t count = builder.operation().outputs[0].size();
  builder.set_name("random");
  builder.launch(
      builder.function("random.cl", "random_uniform"), count,
      {builder.input(0), builder.output(0), count, cl_ulong{builder.operation().attrs<RandomAttrs>().stream}});
}

}  // namespace burnish::opencl
