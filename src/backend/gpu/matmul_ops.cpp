// The dispatches of matmuls, alone and in mixtures of experts.
#include <algorithm>

#include "backend/gpu/chunk_recorder.h"
#include "backend/gpu/micro_panels.h"

namespace plait::backend::gpu {
namespace {
using program::Experts;
using program::Projection;

static_assert(static_cast<int>(program::Activation::silu) == kSilu &&
              static_cast<int>(program::Activation::gelu_tanh) == kGeluTanh &&
              static_cast<int>(program::Activation::gelu_erf) == kGeluErf);
static_assert(static_cast<int>(Experts::RoutingWeights::softmax_of_all) == kSoftmaxOfAll &&
              static_cast<int>(Experts::RoutingWeights::sigmoid) == kSigmoidWeights);

// Up to this many rows, a GEMM's tiles would be mostly empty, and too few to keep memory busy.
constexpr int kMaxGemvRows = 32;
constexpr int kGemvRowsAtOnce = 4;
// Reading a matrix counts as long as multiplying this many rows by it.
constexpr int kRowsPerWeightRead = 8;

// One input times one matrix, or times those of some experts.
struct MatMulJob {
  Range floats;  // The input. Its quantized form is in the chunk's quants.
  Range out;
  std::optional<Range> residual;
  std::optional<Range> routes;
  // One matrix gets at most this many rows or, for experts, about this many.
  int rows_each;
  MatMulParameters fields;  // The fields that follow from the matrix are filled in later.
};

// Evenly spaced matrices of one layout, so that one dispatch can take them all.
struct MatrixRun {
  int first;
  int count = 1;
  const program::Weight* weight;
  WeightPart part;
  std::optional<WeightPart> bias;
  std::int64_t spacing = 0;
  std::int64_t bias_spacing = 0;

  bool is_continued_by(const MatrixRun& next) const {
    const auto follows = [&](const WeightPart& own, const WeightPart& other, std::int64_t apart) {
      return other.buffer == own.buffer && other.offset > own.offset &&
             (count == 1 || other.offset == own.offset + count * apart);
    };
    return next.first == first + count && next.weight->format == weight->format &&
           next.part.first_row == part.first_row && next.part.rows == part.rows &&
           follows(part, next.part, spacing) && next.bias.has_value() == bias.has_value() &&
           (!bias || follows(*bias, *next.bias, bias_spacing));
  }
};

std::vector<MatrixRun> runs_of(const ChunkRecorder& chunk,
                               std::span<const Projection> projections) {
  const GpuWeights& weights = *chunk.space.weights;
  std::vector<MatrixRun> runs;
  for (int index = 0; index < std::ssize(projections); ++index) {
    const Projection& projection = projections[index];
    for (const WeightPart& part : weights.parts(projection.weight)) {
      MatrixRun next{.first = index, .weight = &chunk.program()[projection.weight], .part = part};
      if (projection.bias) next.bias = weights.parts(*projection.bias).front();
      if (runs.empty() || !runs.back().is_continued_by(next)) {
        runs.push_back(next);
        continue;
      }
      MatrixRun& run = runs.back();
      run.spacing = (part.offset - run.part.offset) / run.count;
      if (run.bias) run.bias_spacing = (next.bias->offset - run.bias->offset) / run.count;
      ++run.count;
    }
  }
  return runs;
}

void record_run(ChunkRecorder& chunk, const MatMulJob& job, const MatrixRun& run) {
  const program::Weight& weight = *run.weight;
  const MicroPanelLayout layout(weight);
  const bool is_float = weight.format.is_float();
  MatMulParameters fields = job.fields;
  fields.micro_panels = layout.micro_panels();
  fields.blocks = ceil_div(weight.columns, program::kBlockColumns);
  fields.in_vectors = input_vectors(weight.format, fields.blocks);
  fields.first_column = run.part.first_row;
  fields.columns = run.part.rows;
  fields.width = weight.rows;
  fields.stride = round_up(weight.rows, program::kPanelRows);
  fields.has_bias = run.bias.has_value();
  fields.has_residual = job.residual.has_value();
  fields.first_expert = run.first;
  fields.experts = run.count;
  fields.expert_vectors = static_cast<int>(run.spacing / kVectorBytes);
  fields.expert_bias_words = static_cast<int>(run.bias_spacing / kWordBytes);

  const auto spanning = [&](const WeightPart& first, std::int64_t spacing) {
    Range range = chunk.space.weights->range(first);
    range.bytes += (run.count - 1) * spacing;
    return range;
  };
  const int matrices =
      fields.routing == kForOneChoice ? chunk.shape.rows * fields.top_k : run.count;
  Launch launch{
      .kernel = gemm_kernel(chunk.space.queue.device().info(), weight.format),
      .constants = layout.kernel_constants(),
      .reads = {chunk.table(), is_float ? job.floats : chunk.quants(),
                spanning(run.part, run.spacing),
                run.bias ? spanning(*run.bias, run.bias_spacing) : chunk.table(),
                job.residual.value_or(chunk.table()), job.routes.value_or(chunk.table())},
      .writes = {job.out},
      .groups = {ceil_div(job.rows_each, kTileSize), ceil_div(fields.columns, kTileSize), matrices},
      .multiply_adds = 1.0 * matrices * std::max(job.rows_each, kRowsPerWeightRead) *
                       fields.columns * weight.columns,
      .is_float = is_float};
  if (job.rows_each <= kMaxGemvRows) {
    const int at_once = job.rows_each == 1 ? 1 : kGemvRowsAtOnce;
    launch.kernel = "gemv";
    launch.constants.push_back(at_once);
    launch.groups = {ceil_div(job.rows_each, at_once), fields.columns / kMicroPanelRows, matrices};
  }
  fields.row_groups = launch.groups[0];
  launch.parameters = parameters_of(fields);
  chunk.writer.add(std::move(launch));
}

void record_matmul(ChunkRecorder& chunk, const MatMulJob& job,
                   std::span<const Projection> projections) {
  for (const MatrixRun& run : runs_of(chunk, projections)) record_run(chunk, job, run);
}

void record_quantize(ChunkRecorder& chunk, Range floats, int columns, int rows_each) {
  const QuantizeParameters quantize{ceil_div(columns, program::kBlockColumns), rows_each};
  const int blocks = chunk.shape.rows * rows_each * quantize.blocks;
  chunk.writer.add({.kernel = "quantize",
                    .reads = {chunk.table(), floats},
                    .writes = {chunk.quants()},
                    .parameters = parameters_of(quantize),
                    .groups = {ceil_div(blocks, kGroupThreads), 1, 1}});
  chunk.quantized.reset();
}

class ExpertsRecorder {
 public:
  ExpertsRecorder(ChunkRecorder& chunk, const Experts& op)
      : chunk_(chunk),
        op_(op),
        route_{.experts = static_cast<int>(op.experts.size()),
               .top_k = op.rule.top_k,
               .routing_weights = static_cast<int>(op.rule.routing_weights),
               .stride = chunk.stride(op.scores),
               .member_words = chunk.stage.plan.member_words()},
        // Grouping pays once experts are chosen more than once, on average.
        is_grouped_(chunk.shape.rows * op.rule.top_k > route_.experts) {}

  void record() {
    choose();
    const Range inner = op_.phase == Experts::Phase::both
                            ? chunk_.space.scratch(Scratch::inner)
                            : chunk_.value(op_.phase == Experts::Phase::gate_up ? op_.out : op_.in);
    if (op_.phase != Experts::Phase::down) gate_up(inner);
    if (op_.phase != Experts::Phase::gate_up) down_and_sum(inner);
  }

 private:
  Range choices() const { return chunk_.space.scratch(Scratch::choices); }
  Range members() const { return chunk_.space.scratch(Scratch::members); }

  std::vector<Projection> each(Projection Experts::Expert::*which) const {
    std::vector<Projection> projections;
    for (const Experts::Expert& expert : op_.experts) projections.push_back(expert.*which);
    return projections;
  }

  MatMulJob job_for(Range floats, Range out, int choices_per_input) const {
    const int average = ceil_div(chunk_.shape.rows * route_.top_k, route_.experts);
    return {.floats = floats,
            .out = out,
            .routes = is_grouped_ ? members() : choices(),
            .rows_each = average,
            .fields = {.routing = is_grouped_ ? kForOneExpert : kForOneChoice,
                       .top_k = route_.top_k,
                       .choices_per_input = choices_per_input,
                       .member_words = route_.member_words}};
  }

  void choose() {
    chunk_.writer.add({.kernel = "route",
                       .reads = {chunk_.table(), chunk_.value(op_.scores)},
                       .writes = {choices()},
                       .parameters = parameters_of(route_),
                       .groups = {chunk_.shape.rows, 1, 1}});
    if (!is_grouped_) return;
    chunk_.writer.add({.kernel = "group_choices",
                       .reads = {chunk_.table(), choices()},
                       .writes = {members()},
                       .parameters = parameters_of(route_),
                       .groups = {route_.experts, 1, 1}});
  }

  void gate_up(Range inner) {
    MatMulJob gated = job_for(chunk_.value(op_.in), inner, route_.top_k);
    record_matmul(chunk_, gated, each(&Experts::Expert::up));
    gated.fields.activation = static_cast<int>(op_.rule.activation);
    gated.fields.has_factor = 1;
    if (op_.rule.clamp) {
      gated.fields.clamp_limit = op_.rule.clamp->limit;
      gated.fields.clamp_slope = op_.rule.clamp->slope;
    }
    record_matmul(chunk_, gated, each(&Experts::Expert::gate));
  }

  void down_and_sum(Range inner) {
    const std::vector<Projection> downs = each(&Experts::Expert::down);
    const auto weight_of = [&](const Projection& down) { return &chunk_.program()[down.weight]; };
    if (std::ranges::any_of(
            downs, [&](const Projection& down) { return !weight_of(down)->format.is_float(); })) {
      record_quantize(chunk_, inner, weight_of(downs[0])->columns, route_.top_k);
    }
    const Range parts = chunk_.space.scratch(Scratch::parts);
    record_matmul(chunk_, job_for(inner, parts, 1), downs);

    RouteParameters mix = route_;
    mix.stride = chunk_.stride(op_.out);
    chunk_.writer.add({.kernel = "mix_experts",
                       .reads = {chunk_.table(), choices(), parts},
                       .writes = {chunk_.value(op_.out)},
                       .parameters = parameters_of(mix),
                       .groups = {ceil_div(mix.stride, kGroupThreads), chunk_.shape.rows, 1}});
  }

  ChunkRecorder& chunk_;
  const Experts& op_;
  RouteParameters route_;
  bool is_grouped_;
};

}  // namespace

void record_quantization(ChunkRecorder& chunk, program::ValueId id) {
  if (chunk.quantized != id) record_quantize(chunk, chunk.value(id), chunk.width(id), 1);
  chunk.quantized = id;
}

// The factors are computed first, into the outputs. The parts of each pass need no barrier between
// them.
void record_op(ChunkRecorder& chunk, const program::MatMul& op) {
  const auto plain = [&](const program::MatMul::Part& part) {
    return MatMulJob{.floats = chunk.value(op.in),
                     .out = chunk.value(part.out),
                     .rows_each = chunk.shape.rows,
                     .fields = {.routing = kForAllRows, .choices_per_input = 1}};
  };
  for (const program::MatMul::Part& part : op.parts) {
    if (part.factor) record_matmul(chunk, plain(part), {&*part.factor, 1});
  }
  for (const program::MatMul::Part& part : op.parts) {
    MatMulJob job = plain(part);
    job.fields.activation = static_cast<int>(part.activation);
    job.fields.has_factor = part.factor.has_value();
    if (part.residual) job.residual = chunk.value(*part.residual);
    record_matmul(chunk, job, {&part.main, 1});
  }
}

void record_op(ChunkRecorder& chunk, const Experts& op) { ExpertsRecorder(chunk, op).record(); }

}  // namespace plait::backend::gpu
