#include "train/step_programs.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "engine/compile.h"
#include "graph/keys.h"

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

StepPrograms::StepPrograms(Trainee trainee)
    : trainee_(std::move(trainee)), loss_(trainee_.runtime, {DType::Float32, {}}), stages_(kCachedPlans) {}

StepPrograms::Plans::Plans(std::shared_ptr<const lower::Lowerer> source)
    : lowerer(std::move(source)), by_signature(kCachedPlans), by_graph(kCachedPlans) {}

StepPrograms::Plans& StepPrograms::current_plans(bool is_training) {
  const auto lowerer = is_training ? trainee_.parameters.training_lowerer() : trainee_.parameters.inference_lowerer();
  std::optional<Plans>& plans = is_training ? training_ : inference_;
  if (!plans || plans->lowerer != lowerer) plans.emplace(lowerer);
  return *plans;
}

std::shared_ptr<const StepPlan> StepPrograms::find_or_make(const Request& request, size_t resident_bytes) {
  Plans& plans = current_plans(request.is_training);
  const uint64_t key = signature(request);
  if (const auto known = plans.by_signature.find(key)) return *known;
  const StepGraph step = make_step_graph(trainee_, request, *plans.lowerer, stages_);
  if (const auto known = plans.by_graph.find(step.graph->key())) return *known;

  const auto plan = std::make_shared<StepPlan>(StepPlan{engine::compile(*step.graph, trainee_.runtime), step.scores,
                                                        step.reached, large_constants(*step.graph)});
  require_room(*plan->program, request, resident_bytes);
  if (step.depends_on_data) {
    plans.by_graph.insert(step.graph->key(), plan);
  } else {
    plans.by_signature.insert(key, plan);
  }
  return plan;
}

Job StepPrograms::prepare(const Request& request, size_t resident_bytes) {
  require(static_cast<bool>(request.target), "the target is an absent tensor; give it elements");
  require(sample_count(request.target) > 0, "the batch has no samples; give at least one");
  const std::shared_ptr<const StepPlan> plan = find_or_make(request, resident_bytes);
  return {request, plan, trainee_.objective.prepare(request.target, plan->scores)};
}

Outcome StepPrograms::start(const Job& job, const std::vector<DeviceTensor>& gradients, double factor,
                            Transfers& transfers, std::vector<KernelProfile>* profile,
                            const std::function<void(size_t)>& on_gradient) const {
  const Program& program = *job.plan->program;
  const RunningStatistics& statistics = trainee_.parameters.statistics();
  std::vector<Address> inputs;
  for (const TensorInfo& input : trainee_.inputs) inputs.push_back(transfers.upload(job.request.feeds.at(input.name)));
  for (const DeviceTensor& weight : trainee_.parameters.weights()) inputs.push_back(weight.address());
  inputs.push_back(transfers.upload(job.request.seed()));
  for (const Tensor& target : job.targets.tensors) inputs.push_back(transfers.upload(target));
  inputs.push_back(transfers.upload(Tensor(Shape{}, std::vector{static_cast<float>(factor)})));
  inputs.push_back(statistics.live().address());

  Outcome outcome{transfers.fetch(loss_)};
  std::vector<Address> outputs = {loss_.address()};
  if (job.request.is_training) outputs.push_back(statistics.proposed().address());
  const size_t first_gradient = outputs.size();
  for (const DeviceTensor& gradient : gradients) outputs.push_back(gradient.address());
  while (outputs.size() < program.output_types().size()) {
    const DeviceTensor result(trainee_.runtime, program.output_types()[outputs.size()]);
    outcome.tensors.push_back(transfers.fetch(result));
    outputs.push_back(result.address());
  }
  RunHooks hooks{.profile = profile};
  if (on_gradient) {
    hooks.on_output = [&](size_t output) {
      if (output >= first_gradient && output - first_gradient < gradients.size()) on_gradient(output - first_gradient);
    };
  }
  program.run(inputs, outputs, hooks);
  return outcome;
}

}  // namespace burnish::training
