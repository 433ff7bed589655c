#include "opencl/pointwise_source.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"
#include "opencl/expressions.h"

namespace burnish::opencl {
namespace {

/// The elements in one turn of a GPU's loop. See kernels/pointwise.cl.
constexpr int64_t kQuad = 4;

/// More turns spread the cost of finding a work-item's place, once there are enough work-items to fill the device.
int64_t turns_for(int64_t elements, const Hardware& hardware) {
  constexpr int64_t kItemsPerUnit = 2048;
  return std::clamp<int64_t>(elements / (kQuad * kItemsPerUnit * hardware.compute_units), 1, 4);
}

class Generator {
 public:
  Generator(const LaunchBuilder& builder, const PointwiseAttrs& attrs, const std::vector<View>& operands,
            const Division& division, Parts parts)
      : tiling_(builder.tiling()),
        formula_(attrs.formula),
        operands_(operands),
        division_(division),
        parts_(parts),
        is_cpu_(builder.hardware().style == Style::Cpu),
        inputs_(operands.size() - attrs.formula.results.size()),
        stored_(operands.size() - attrs.summed_results) {
    for (size_t i = 0; i < inputs_; ++i) types_.push_back(operands[i].dtype);
    for (const auto& instruction : formula_.instructions) types_.push_back(instruction.dtype);
    add_operands();
    add_instructions();
    add_results();
    add_axes();
  }

  const std::vector<int>& table() const { return table_; }

  std::string source() const {
    return helpers() + fmt::format(R"(
kernel void pointwise({parameters}IN(int, table), {start}  if (item >= items) return;
  table += table_at;
  const int lanes = {lanes};
{before}  int rest = item;
  int place = 0;
#pragma unroll 1
  for (int axis = rank - 1; axis >= 0; --axis) {{
    global const int* entry = table + {axes_at} + axis * {entry_size};
    const int index = take(&rest, entry[0]);
    if (axis == along) {{
      place = index;
      continue;
    }}
{seeks}  }}
  const int lane = take(&place, lanes);
  const int first = place * lanes * run;
  const int end = min(first + lanes * run, size);
{loop}{after}}}
)",
                                   fmt::arg("parameters", parameters_), fmt::arg("start", start()),
                                   fmt::arg("lanes", is_cpu_ ? "1" : "any_lanes"), fmt::arg("before", before_),
                                   fmt::arg("axes_at", axes_at_), fmt::arg("entry_size", 1 + stored_),
                                   fmt::arg("seeks", seeks_),
                                   fmt::arg("loop", takes_quads() ? loop_over_quads() : loop_over_elements()),
                                   fmt::arg("after", after_));
  }

 private:
  /// The last parameters, and the statements that find the work-item's operation.
  std::string start() const {
    if (parts_ == Parts::One) {
      return "int items, int rank, int along, int size, int run, int any_lanes) {\n"
             "  const int item = get_global_id(0);\n";
    }
    std::string text = fmt::format(R"(int parts) {{
  global const int* part = find_entry(table + table_at, parts, {}, get_global_id(0));
  const int item = get_global_id(0) - part[0];
  table_at += part[1];
  const int items = part[2], rank = part[3], along = part[4], size = part[5], run = part[6], any_lanes = part[7];
)",
                                   part_entry_size(operands_.size()));
    for (size_t i = 0; i < operands_.size(); ++i) {
      text += fmt::format("  p{}_at += as_long(vload2(0, part + {}));\n", i, part_entry_size(i));
    }
    return text;
  }

  std::string loop_over_elements() const {
    // A result may be an input's memory, which a compiler's own check would take for a reason not to vectorize; but
    // each turn reads only what it writes itself.
    return fmt::format("{}  for (int i = first + lane; i < end; i += lanes) {{\n{}{}{}  }}\n",
                       compiler_vectorizes() ? "#pragma clang loop vectorize(assume_safety)\n" : "", elements_.reads,
                       body_, elements_.writes);
  }

  /// The second loop takes the tail, or all of a row that is not aligned. There neighbouring work-items take
  /// neighbouring elements, except in a sum, whose order must not depend on an address.
  std::string loop_over_quads() const {
    return fmt::format(R"({broadcasts}  const bool are_aligned = true{alignments};
  const bool by_quads = {by_quads};
  int i = first + (by_quads ? 4 * lane : lane);
#pragma unroll 1
  for (; are_aligned && i + 4 <= end; i += 4 * lanes) {{
{loads}    UNROLLED for (int k = 0; k < 4; ++k) {{
{quad_reads}{body}{quad_writes}    }}
{stores}  }}
#pragma unroll 1
  for (; i < end; i += !by_quads ? lanes : i % 4 == 3 ? 4 * lanes - 3 : 1) {{
{reads}{body}{writes}  }}
)",
                       fmt::arg("broadcasts", broadcasts_), fmt::arg("alignments", alignments_),
                       fmt::arg("by_quads", stored_ < operands_.size() ? "true" : "are_aligned"),
                       fmt::arg("loads", loads_), fmt::arg("quad_reads", quads_.reads), fmt::arg("body", body_),
                       fmt::arg("quad_writes", quads_.writes), fmt::arg("stores", stores_),
                       fmt::arg("reads", elements_.reads), fmt::arg("writes", elements_.writes));
  }

  const LoopAxis& loop_axis() const { return division_.axes[division_.along]; }

  /// Then the source says which inputs are broadcast, so that those take few registers.
  bool takes_quads() const {
    const Shape& strides = loop_axis().strides;
    const auto is_plain = [](int64_t stride) { return stride == 0 || stride == 1; };
    return !is_cpu_ && loop_axis().size > 1 && std::all_of(strides.begin(), strides.begin() + inputs_, is_plain) &&
           std::all_of(strides.begin() + inputs_, strides.end(), [](int64_t stride) { return stride == 1; });
  }

  /// A CPU's compiler makes vectors of the loop only if it sees the strides. That takes a program for each pattern of
  /// them, which small tensors do not repay.
  bool compiler_vectorizes() const {
    constexpr int64_t kMinElements = 1 << 14;
    return is_cpu_ && (parts_ == Parts::Many || operands_[0].size() >= kMinElements);
  }

  /// Puts a value in the table, and returns the expression that reads it.
  std::string from_table(const void* value, size_t bytes) {
    const size_t at = table_.size();
    table_.resize(at + ceil_div(bytes, sizeof(int)));
    std::memcpy(&table_[at], value, bytes);
    return bytes == 8 ? fmt::format("vload2(0, table + {})", at) : fmt::format("table[{}]", at);
  }

  std::string element(size_t operand) {
    const int stride = narrow(loop_axis().strides[operand]);
    if ((takes_quads() || compiler_vectorizes()) && (stride == 0 || stride == 1)) {
      return fmt::format("p{}[{}]", operand, stride == 0 ? "0" : "i");
    }
    before_ += fmt::format("  const int stride{} = {};\n", operand, from_table(&stride, sizeof stride));
    return fmt::format("p{0}[i * stride{0}]", operand);
  }

  void add_operands() {
    for (size_t i = 0; i < operands_.size(); ++i) {
      parameters_ += fmt::format("{}({}, p{}), ", i < inputs_ ? "IN" : "OUT", type_name(operands_[i].dtype), i);
      before_ += fmt::format("  p{0} += p{0}_at;\n", i);
      if (i >= stored_) continue;
      seeks_ += fmt::format("    p{} += index * entry[{}];\n", i, 1 + i);
      if (loop_axis().strides[i] != 0) alignments_ += fmt::format(" && IS_ALIGNED(p{})", i);
      if (i < inputs_) add_input(i);
    }
  }

  void add_input(size_t i) {
    const std::string type = type_name(types_[i]);
    const auto read = [&](const std::string& from) { return fmt::format("    const {} r{} = {};\n", type, i, from); };
    if (takes_quads() && loop_axis().strides[i] == 0) {
      broadcasts_ += read(element(i));
      return;
    }
    elements_.reads += read(element(i));
    quads_.reads += read(fmt::format("quad{}[k]", i));
    loads_ += fmt::format("    LOAD_QUAD({0}, quad{1}, p{1} + i)\n", type, i);
  }

  std::string literal(const Formula::Instruction& instruction) {
    int64_t bits = 0;
    convert_elements(&instruction.literal, DType::Float64, &bits, instruction.dtype, 1);
    const size_t bytes = size_of(instruction.dtype);
    return bytes < 4 ? from_table(&bits, bytes)
                     : fmt::format("as_{}({})", type_name(instruction.dtype), from_table(&bits, bytes));
  }

  void add_instructions() {
    size_t result = inputs_;
    for (const auto& instruction : formula_.instructions) {
      const bool is_literal = instruction.fn == Fn::Literal;
      std::array<std::string, 3> names;
      DType from = instruction.dtype;
      for (int i = 0; i < arity(instruction.fn); ++i) {
        names[i] = fmt::format("r{}", instruction.operands[i]);
        from = types_[instruction.operands[i]];
      }
      const std::string value = is_literal ? literal(instruction) : expression(instruction, from, names);
      (is_literal ? before_ : body_) +=
          fmt::format("    const {} r{} = {};\n", type_name(instruction.dtype), result++, value);
    }
  }

  void add_results() {
    for (size_t i = inputs_; i < operands_.size(); ++i) {
      const int result = formula_.results[i - inputs_];
      if (i < stored_) {
        const std::string type = type_name(operands_[i].dtype);
        elements_.writes += fmt::format("    {} = r{};\n", element(i), result);
        loads_ += fmt::format("    {} quad{}[4];\n", type, i);
        quads_.writes += fmt::format("    quad{}[k] = r{};\n", i, result);
        stores_ += fmt::format("    STORE_QUAD({0}, quad{1}, p{1} + i)\n", type, i);
        continue;
      }
      before_ += fmt::format("  float sum{} = 0;\n", i);
      body_ += fmt::format("    sum{} += r{};\n", i, result);
      after_ += fmt::format("  p{0}[item] = sum{0};\n", i);
    }
  }

  void add_axes() {
    axes_at_ = table_.size();
    for (size_t axis = 0; axis < division_.axes.size(); ++axis) {
      table_.push_back(narrow(division_.items[axis]));
      for (const int64_t stride : division_.axes[axis].strides) table_.push_back(narrow(stride));
    }
  }

  std::string helpers() const {
    std::string text =
        preamble(tiling_, DType::Float32).append(kernel_file("scalars.cl")).append(kernel_file("pointwise.cl"));
    for (const char* real : {"float", "double"}) {
      const auto calls = [&](const char* name) { return body_.find(name + std::string(real)) != std::string::npos; };
      if (calls("half_from_")) text += fmt::format("DEFINE_TO_HALF({})\n", real);
      if (calls("activate_") || calls("times_derivative_")) text += activations_for(real);
    }
    return text;
  }

  /// The statements before and after the formula, for one element.
  struct Accesses {
    std::string reads;
    std::string writes;
  };

  const Tiling& tiling_;
  const Formula& formula_;
  const std::vector<View>& operands_;
  const Division& division_;
  Parts parts_;
  bool is_cpu_;
  size_t inputs_;
  /// The operands before the summed results.
  size_t stored_;
  std::vector<DType> types_;
  std::vector<int> table_;
  size_t axes_at_ = 0;
  std::string parameters_, before_, seeks_, body_, after_;
  Accesses elements_;
  /// Only for a loop over quads.
  Accesses quads_;
  std::string broadcasts_, alignments_, loads_, stores_;
};

}  // namespace

std::vector<LoopAxis> merged_axes(const PointwiseAttrs& attrs, const std::vector<View>& operands) {
  const size_t stored = operands.size() - attrs.summed_results;
  std::vector<LoopAxis> axes;
  for (int64_t index = 0; index < attrs.shape.size(); ++index) {
    LoopAxis axis{attrs.shape[index], attrs.summed_results > 0 && index >= attrs.sum_begin && index < attrs.sum_end};
    if (axis.size == 1) continue;
    bool joins = !axes.empty() && axes.back().is_summed == axis.is_summed;
    for (size_t i = 0; i < stored; ++i) {
      axis.strides.push_back(operands[i].strides[index]);
      joins = joins && axes.back().strides[i] == axis.size * axis.strides[i];
    }
    if (joins) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  // With nothing to sum along, a loop of one turn keeps the elements apart.
  const bool lacks_sum = attrs.summed_results > 0 && std::ranges::none_of(axes, &LoopAxis::is_summed);
  if (axes.empty() || lacks_sum) axes.push_back({1, lacks_sum, Shape(stored, 1)});
  return axes;
}

Division::Division(const LaunchBuilder& builder, std::vector<LoopAxis> all, int64_t launched)
    : axes(std::move(all)), along(axes.size() - 1) {
  constexpr int64_t kShortAxis = 8;
  const bool sums = std::ranges::any_of(axes, &LoopAxis::is_summed);
  while (sums && !axes[along].is_summed) --along;
  if (!sums && axes[along].size < kShortAxis)
    along = std::ranges::max_element(axes, {}, &LoopAxis::size) - axes.begin();
  const bool is_innermost = along == axes.size() - 1;
  const int64_t size = std::max<int64_t>(axes[along].size, 1);
  const int64_t group = builder.tiling().group;
  if (builder.hardware().style == Style::Cpu) {
    run = is_innermost ? 512 : 64;
  } else if (sums) {
    run = 8 * kQuad;
    if (is_innermost) lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(ceil_div(size, run)), group);
  } else {
    run = is_innermost ? kQuad * turns_for(launched, builder.hardware()) : kQuad;
    if (is_innermost) lanes = std::min(ceil_div(size, kQuad), group);
  }
  for (const LoopAxis& axis : axes) items.push_back(axis.size);
  items[along] = ceil_div(size, run * lanes) * lanes;
}

AxisSplit Division::partial_sums() const {
  const size_t first = std::ranges::find_if(axes, &LoopAxis::is_summed) - axes.begin();
  return {element_count(items, 0, first), element_count(items, first, along + 1),
          element_count(items, along + 1, items.size())};
}

std::array<int, 6> Division::numbers() const {
  return {narrow(element_count(items)), narrow(axes.size()), narrow(along),
          narrow(axes[along].size),     narrow(run),         narrow(lanes)};
}

PointwiseSource pointwise_source(const LaunchBuilder& builder, const PointwiseAttrs& attrs,
                                 const std::vector<View>& operands, const Division& division, Parts parts) {
  const Generator generator(builder, attrs, operands, division, parts);
  return {generator.source(), generator.table()};
}

}  // namespace burnish::opencl
