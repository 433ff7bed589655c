#include "train/step_programs.h"

#include <algorithm>

#include "autodiff/autodiff.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "engine/compile.h"
#include "graph/keys.h"
#include "graph/ops.h"
#include "graph/rewriter.h"
#include "train/batching.h"

namespace burnish::training {
namespace {

constexpr size_t kCachedPlans = 32;

uint64_t hash_type(uint64_t hash, const Tensor& tensor) {
  hash = hash_combine(hash, tensor ? static_cast<uint64_t>(tensor.dtype()) : 0);
  return hash_combine(hash, hash_bytes(tensor.shape().data(), tensor.shape().size() * sizeof(int64_t)));
}

uint64_t signature(const Request& request) {
  uint64_t hash = hash_type(request.feeds.size(), request.target);
  for (const auto& [name, feed] : request.feeds) hash = hash_type(hash_combine(hash, hash_text(name)), feed);
  for (const std::string& name : request.inputs) hash = hash_combine(hash, hash_text(name));
  return hash;
}

Tensor seed_tensor(uint64_t seed) { return Tensor(Shape{}, std::vector{static_cast<int64_t>(seed)}); }

void require_room(const Program& program, const Request& request, size_t resident_bytes) {
  size_t batch_bytes = program.arena_bytes() + request.target.bytes();
  for (const auto& [name, feed] : request.feeds) batch_bytes += feed.bytes();
  const size_t limit = memory_limit();
  if (resident_bytes + batch_bytes <= limit) return;
  // The rest is for the libraries, the caller's model and the data.
  constexpr double kUsableShare = 0.75;
  const double room = kUsableShare * static_cast<double>(limit) - static_cast<double>(resident_bytes);
  const int64_t samples = sample_count(request.target);
  const auto fitting = static_cast<int64_t>(room / static_cast<double>(batch_bytes) * static_cast<double>(samples));
  fail("a batch of {} needs {} MB of memory, and this process may use {} MB; {}", samples,
       (resident_bytes + batch_bytes) >> 20, limit >> 20,
       fitting >= 1 ? fmt::format("use a batch size of {} or less, and accumulate to make up for it", fitting)
                    : "use smaller inputs, or freeze more of the weights");
}

}  // namespace

/// Makes the graph of one StepPlan.
class StepPrograms::Builder {
 public:
  Builder(StepPrograms& owner, const Request& request, const lower::Lowerer& lowerer)
      : owner_(owner),
        request_(request),
        lowerer_(lowerer),
        batch_(describe_batch(lowerer.model(), owner.inputs_, request.feeds, sample_count(request.target))) {
    const GraphPtr network = lower_batch(batch_, [this](int64_t samples) { return lower_network(samples); });
    graph_ = engine::new_graph();
    Rewriter rewriter(*network, *graph_);
    rewriter.copy_inputs();
    finish(rewriter.copy(network->outputs()));
  }

  const Graph& graph() const { return *graph_; }
  const StepPlan& plan() const { return plan_; }
  bool depends_on_data() const { return depends_on_data_; }

 private:
  size_t feed_count() const { return owner_.inputs_.size(); }
  Value weight(const Graph& graph, size_t index) const { return graph.inputs()[feed_count() + index]; }

  /// For the oracle. Every graph here has its inputs in the order that StepPlan gives.
  Tensor contents(Value input) const {
    const Values& inputs = input.graph().inputs();
    const size_t index = std::find(inputs.begin(), inputs.end(), input) - inputs.begin();
    const size_t seed_index = feed_count() + owner_.parameters_.weights().size();
    if (index > seed_index) return targets_.tensors.at(index - seed_index - 1);
    if (index == seed_index) return seed_tensor(request_.dropout_seed);
    if (index >= feed_count()) return owner_.parameters_.weights()[index - feed_count()].read();
    const Tensor& feed = request_.feeds.at(owner_.inputs_[index].name);
    require(
        feed.shape() == input.shape(),
        "the model is built for batches of {0}, and its shapes or branches depend on the values in \"{1}\"; give {0} "
        "at a time and accumulate, or export it with an open batch size",
        std::max<int64_t>(batch_.declared, 1), owner_.inputs_[index].name);
    return feed;
  }

  engine::StagedRun oracle() {
    return {owner_.runtime_, owner_.stages_, [this](Value input) {
              depends_on_data_ = true;
              return contents(input);
            }};
  }

  GraphPtr lower_network(int64_t samples) {
    const Parameters& parameters = owner_.parameters_;
    const GraphPtr graph = engine::new_graph();
    std::map<std::string, Value> feeds;
    for (size_t i = 0; i < feed_count(); ++i) {
      const TensorInfo& input = owner_.inputs_[i];
      Shape shape = request_.feeds.at(input.name).shape();
      if (batch_.batched[i]) shape.front() = samples;
      feeds[input.name] = graph->input(input.name, input.dtype, shape);
    }
    for (size_t i = 0; i < parameters.names().size(); ++i) {
      const Type& type = parameters.weights()[i].type();
      graph->input(parameters.names()[i], type.dtype, type.shape);
    }
    const Value seed = graph->input("<dropout seed>", DType::Int64, {});

    lower::Options options{.outputs = owner_.objective_.wanted_values()};
    options.variable = [&](const std::string& name, const Tensor&) {
      return parameters.find(name) < 0 ? Value() : weight(*graph, parameters.find(name));
    };
    options.uses_batch_statistics = [&](const std::string& mean) {
      return request_.is_training && parameters.live_statistics().contains(mean);
    };
    if (request_.is_training && owner_.dropout_) options.dropout_seed = seed;
    engine::StagedRun stages = oracle();
    const lower::Result result = lowerer_.lower(*graph, feeds, stages, options);

    const bool is_one_row = samples == 1 && batch_.target_size == batch_.size;
    const Value output = is_one_row ? owner_.objective_.as_one_row(result.outputs[0]) : result.outputs[0];
    Values outputs = {owner_.objective_.scores(output, result.outputs[1]), output};
    plan_.statistics.clear();
    for (const lower::BatchStatistics& seen : result.statistics) {
      for (const auto& [name, value] :
           {std::pair(seen.running_mean, seen.mean), {seen.running_variance, seen.variance}}) {
        plan_.statistics.push_back({name, value.size(), seen.momentum});
        outputs.push_back(value);
      }
    }
    graph->set_outputs(outputs);
    return graph;
  }

  /// Adds the loss and the backward pass to the network's outputs.
  void finish(const Values& network) {
    plan_.scores = network[0].shape();
    targets_ = owner_.objective_.prepare(request_.target, plan_.scores);
    Values targets;
    for (const Tensor& target : targets_.tensors) {
      targets.push_back(graph_->input(fmt::format("<target {}>", targets.size()), target.dtype(), target.shape()));
    }
    const Value factor = graph_->input("<gradient factor>", DType::Float32, {});
    graph_->set_origin(std::make_shared<std::string>("the loss"));
    engine::StagedRun stages = oracle();
    const LossValues loss = owner_.objective_.append(network[0], targets, stages);

    Values report = {reshape(loss.loss, {1})};
    for (size_t i = kSampleOutputs; i < network.size(); ++i)
      report.push_back(reshape(cast(network[i], DType::Float32), {-1}));
    Values outputs = {concat(report, 0)};
    if (request_.is_training) {
      append_gradients(loss.root, loss.slope * factor, outputs);
    } else {
      outputs.push_back(network[1]);
    }
    graph_->set_outputs(outputs);
  }

  void append_gradients(Value root, Value slope, Values& outputs) {
    const size_t weight_count = owner_.parameters_.weights().size();
    Values wanted;
    for (size_t i = 0; i < weight_count; ++i) wanted.push_back(weight(*graph_, i));
    for (const std::string& name : request_.inputs) wanted.push_back(differentiable_feed(name));
    const Values gradients = autodiff::gradients({root}, {slope}, wanted);
    for (size_t i = 0; i < wanted.size(); ++i) {
      const DType dtype = i >= weight_count && wanted[i].dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
      outputs.push_back(gradients[i] ? cast(gradients[i], dtype) : full(*graph_, dtype, wanted[i].shape(), 0));
      if (i < weight_count) plan_.reached.push_back(static_cast<bool>(gradients[i]));
    }
  }

  Value differentiable_feed(const std::string& name) const {
    for (size_t i = 0; i < feed_count(); ++i) {
      if (owner_.inputs_[i].name != name) continue;
      const Value feed = graph_->inputs()[i];
      require(is_float(feed.dtype()), "input \"{}\" is {}, which has no gradient; name float inputs only", name,
              name_of(feed.dtype()));
      return feed;
    }
    fail("the model has no input \"{}\" to take a gradient for; name one that is fed", name);
  }

  StepPrograms& owner_;
  const Request& request_;
  const lower::Lowerer& lowerer_;
  Batch batch_;
  StepPlan plan_;
  Targets targets_;
  GraphPtr graph_;
  bool depends_on_data_ = false;
};

StepPrograms::StepPrograms(Runtime& runtime, const Parameters& parameters, const Objective& objective,
                           std::vector<TensorInfo> inputs, bool dropout)
    : runtime_(runtime),
      parameters_(parameters),
      objective_(objective),
      inputs_(std::move(inputs)),
      dropout_(dropout),
      stages_(kCachedPlans) {}

StepPrograms::Plans::Plans(std::shared_ptr<const lower::Lowerer> source)
    : lowerer(std::move(source)), by_signature(kCachedPlans), by_graph(kCachedPlans) {}

StepPrograms::Plans& StepPrograms::current_plans(bool is_training) {
  const auto lowerer = is_training ? parameters_.training_lowerer() : parameters_.inference_lowerer();
  std::optional<Plans>& plans = is_training ? training_ : inference_;
  if (!plans || plans->lowerer != lowerer) plans.emplace(lowerer);
  return *plans;
}

std::shared_ptr<const StepPlan> StepPrograms::find_or_make(const Request& request, size_t resident_bytes) {
  Plans& plans = current_plans(request.is_training);
  const uint64_t key = signature(request);
  if (const auto known = plans.by_signature.find(key)) return *known;
  const Builder builder(*this, request, *plans.lowerer);
  if (const auto known = plans.by_graph.find(builder.graph().key())) return *known;

  const auto plan = std::make_shared<StepPlan>(builder.plan());
  plan->constants = large_constants(builder.graph());
  plan->program = engine::compile(builder.graph(), runtime_);
  require_room(*plan->program, request, resident_bytes);
  if (builder.depends_on_data()) {
    plans.by_graph.insert(builder.graph().key(), plan);
  } else {
    plans.by_signature.insert(key, plan);
  }
  return plan;
}

Job StepPrograms::prepare(const Request& request, size_t resident_bytes) {
  require(static_cast<bool>(request.target), "the target is an absent tensor; give it elements");
  require(sample_count(request.target) > 0, "the batch has no samples; give at least one");
  const std::shared_ptr<const StepPlan> plan = find_or_make(request, resident_bytes);
  return {request, plan, objective_.prepare(request.target, plan->scores)};
}

Outcome StepPrograms::run(const Job& job, const std::vector<DeviceTensor>& gradients, double factor,
                          std::vector<KernelProfile>* profile, const std::function<void(size_t)>& on_gradient) const {
  const Program& program = *job.plan->program;
  std::vector<BufferPtr> uploads;
  std::vector<Address> inputs;
  const auto upload = [&](const Tensor& tensor) {
    inputs.push_back({uploads.emplace_back(runtime_.device().upload(tensor)).get()});
  };
  const Tensor seed = seed_tensor(job.request.dropout_seed);
  const Tensor factor_tensor(Shape{}, std::vector{static_cast<float>(factor)});
  for (const TensorInfo& input : inputs_) upload(job.request.feeds.at(input.name));
  for (const DeviceTensor& weight : parameters_.weights()) inputs.push_back(weight.address());
  upload(seed);
  for (const Tensor& target : job.targets.tensors) upload(target);
  upload(factor_tensor);

  std::vector<DeviceTensor> results;
  std::vector<Address> outputs;
  const auto is_gradient = [&](size_t output) { return output >= 1 && output <= gradients.size(); };
  for (const Type& type : program.output_types()) {
    const size_t index = outputs.size();
    outputs.push_back((is_gradient(index) ? gradients[index - 1] : results.emplace_back(runtime_, type)).address());
  }
  RunHooks hooks{.profile = profile};
  if (on_gradient) {
    hooks.on_output = [&](size_t output) {
      if (is_gradient(output)) on_gradient(output - 1);
    };
  }
  program.run(inputs, outputs, hooks);

  const Tensor report = results.front().read();
  Outcome outcome{report.values<float>().front(), moved_statistics(*job.plan, report.values<float>().data() + 1)};
  for (size_t i = 1; i < results.size(); ++i) outcome.tensors.push_back(results[i].read());
  return outcome;
}

TensorMap StepPrograms::moved_statistics(const StepPlan& plan, const float* batch) const {
  TensorMap statistics = parameters_.live_statistics();
  for (const auto& [name, size, momentum] : plan.statistics) {
    Tensor& running = statistics.at(name);
    require(running.size() == size, "\"{}\" has {} elements for {} channels; repair the model", name, running.size(),
            size);
    running = running.clone();
    for (float& element : running.values<float>()) element = momentum * element + (1 - momentum) * *batch++;
  }
  return statistics;
}

}  // namespace burnish::training
