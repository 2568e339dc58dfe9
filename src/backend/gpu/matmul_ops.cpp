// The dispatches of matmuls, alone, for each head, and in mixtures of experts.
#include <algorithm>
#include <cstdlib>
#include <functional>
#include <tuple>

#include "backend/gpu/chunk_recorder.h"
#include "backend/gpu/low_rank_ops.h"
#include "backend/gpu/matmul_launch.h"

namespace plait::backend::gpu {
namespace {
using program::Experts;
using program::Projection;

static_assert(static_cast<int>(program::Activation::silu) == kSilu &&
              static_cast<int>(program::Activation::gelu_tanh) == kGeluTanh &&
              static_cast<int>(program::Activation::gelu_erf) == kGeluErf &&
              static_cast<int>(program::Activation::relu_squared) == kReluSquared &&
              static_cast<int>(program::Activation::softplus) == kSoftplus);
static_assert(static_cast<int>(Experts::RoutingWeights::softmax_of_all) == kSoftmaxOfAll &&
              static_cast<int>(Experts::RoutingWeights::sigmoid_of_top_k) == kSigmoidOfTopK);

// One input times one matrix, or times those of some experts.
struct MatMulJob {
  Range floats;  // The input. Its quantized form is in the chunk's quants.
  Range out;
  std::optional<Range> residual;
  std::optional<Range> routes_or_gains;
  // One matrix gets at most this many rows or, for experts, about this many.
  int rows_each;
  MatMulParameters fields;  // The fields that follow from the matrix are filled in later.
  std::optional<Range> input_weights;   // These are choices, whose routing weights scale the input.
  std::optional<RowBiases> row_biases;  // These take the place of the matrices' own.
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

  // Says whether one dispatch can take both, as a gated matmul and its factor.
  bool pairs_with(const MatrixRun& other) const {
    const auto key = [](const MatrixRun& run) {
      return std::tuple(run.first, run.count, run.weight->format, run.part.first_row, run.part.rows,
                        run.part.buffer, run.spacing, run.bias ? run.bias->buffer : -1,
                        run.bias_spacing);
    };
    return key(*this) == key(other);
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

// `factor` is the same as `run` unless the dispatch makes a factor too.
void record_run(ChunkRecorder& chunk, const MatMulJob& job, const MatrixRun& run,
                const MatrixRun& factor) {
  const bool is_float = run.weight->format.is_float();
  MatMulParameters fields = job.fields;
  fields.first_column = run.part.first_row;
  fields.columns = run.part.rows;
  fields.flags |= (run.bias ? kHasBias : 0) | (job.residual ? kHasResidual : 0) |
                  (job.input_weights ? kWeighsInput : 0);
  fields.first_expert = run.first;
  fields.experts = run.count;
  const auto vectors = [](std::int64_t bytes) { return static_cast<int>(bytes / kVectorBytes); };
  fields.expert_vectors = vectors(run.spacing);
  fields.expert_bias_vectors = vectors(run.bias_spacing);
  fields.factor_vectors = vectors(factor.part.offset - run.part.offset);
  if (run.bias) fields.factor_bias_vectors = vectors(factor.bias->offset - run.bias->offset);
  if (!is_float && chunk.quantized && chunk.quantized->norm != nullptr) {
    fields.norm_size = run.weight->columns;
    fields.norm_epsilon = chunk.quantized->norm->epsilon;
  }

  const auto spanning = [&](const WeightPart& one, const WeightPart& other, std::int64_t spacing) {
    WeightPart both = one.offset < other.offset ? one : other;
    both.bytes += std::abs(one.offset - other.offset) + (run.count - 1) * spacing;
    return both;
  };
  const GpuWeights& weights = *chunk.space.weights;
  const MatrixBinding bound =
      weights.matrices(spanning(run.part, factor.part, run.spacing), run.weight->format);
  fields.points_at = bound.points_at;
  Range biases =
      run.bias ? weights.range(spanning(*run.bias, *factor.bias, run.bias_spacing)) : chunk.table();
  if (job.row_biases) {
    const std::int64_t apart = job.row_biases->factor.offset - job.row_biases->main.offset;
    biases = job.row_biases->main;
    biases.bytes += apart;
    fields.flags |= kHasBias | kHasRowBiases;
    fields.factor_bias_vectors = vectors(apart);
  }
  const int matrices =
      fields.routing == kForOneChoice ? chunk.shape.rows * fields.top_k : run.count;
  Launch launch = matmul_launch(chunk.space.queue.device().info(), *run.weight,
                                {job.rows_each, matrices}, fields);
  launch.reads = {chunk.table(),
                  is_float ? job.floats : chunk.quants(),
                  bound.range,
                  biases,
                  job.residual.value_or(job.input_weights.value_or(chunk.table())),
                  job.routes_or_gains.value_or(chunk.table())};
  launch.writes = {job.out, fields.out_pitch != 0 ? chunk.next_quants() : job.out};
  chunk.writer.add(std::move(launch));
}

// `factors` is empty unless the matmul is gated. Where they cannot share the dispatches of the main
// matrices, they go first, with the same result.
void record_job(ChunkRecorder& chunk, MatMulJob job, std::span<const Projection> mains,
                std::span<const Projection> factors = {}) {
  const std::vector<MatrixRun> runs = runs_of(chunk, mains);
  const std::vector<MatrixRun> factor_runs = runs_of(chunk, factors);
  const bool are_paired = std::ranges::equal(runs, factor_runs, &MatrixRun::pairs_with);
  if (!are_paired) {
    MatMulJob plain = job;
    plain.residual.reset();
    if (plain.row_biases) plain.row_biases->main = plain.row_biases->factor;
    plain.fields.flags = plain.fields.out_pitch = 0;
    plain.fields.activation = kNoActivation;
    plain.fields.clamp_slope = 0;
    for (const MatrixRun& run : factor_runs) record_run(chunk, plain, run, run);
  }
  job.fields.flags |= (factors.empty() ? 0 : kHasFactor) | (are_paired ? kMakesFactor : 0);
  for (size_t at = 0; at < runs.size(); ++at) {
    record_run(chunk, job, runs[at], are_paired ? factor_runs[at] : runs[at]);
  }
}

void record_quantize(ChunkRecorder& chunk, Range floats, int columns, int rows_each,
                     std::optional<program::WeightId> gain = {}) {
  const QuantizeParameters quantize{.blocks = ceil_div(columns, program::kBlockColumns),
                                    .rows_each = rows_each,
                                    .pitch = chunk.shape.rows * rows_each,
                                    .has_gains = gain.has_value()};
  chunk.writer.add(
      {.kernel = "quantize",
       .reads = {chunk.table(), floats, chunk.vector(gain)},
       .writes = {chunk.quants()},
       .parameters = parameters_of(quantize),
       .groups = {ceil_div(8 * quantize.blocks, kGroupThreads), chunk.shape.rows, rows_each}});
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
               .member_words = chunk.stage.plan.member_words(),
               .ranks_probabilities = op.ranks_probabilities(),
               .has_bias = op.selection_bias.has_value(),
               .has_scales = op.expert_scales.has_value(),
               .groups = op.rule.groups.count,
               .chosen_groups = op.rule.groups.chosen,
               .best_experts = op.rule.groups.best_experts,
               .scale = op.rule.scale,
               .epsilon = op.rule.epsilon,
               .weighs_input = op.rule.weighs_input},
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
  int choice_count() const { return chunk_.shape.rows * route_.top_k; }
  Range choices() const { return chunk_.space.scratch(Scratch::choices); }
  Range members() const { return chunk_.space.scratch(Scratch::members); }

  std::vector<Projection> each(auto which) const {
    std::vector<Projection> projections;
    for (const Experts::Expert& expert : op_.experts)
      projections.push_back(std::invoke(which, expert));
    return projections;
  }

  MatMulJob job_for(Range floats, Range out, int choices_per_input) const {
    const int average = ceil_div(choice_count(), route_.experts);
    return {.floats = floats,
            .out = out,
            .routes_or_gains = is_grouped_ ? members() : choices(),
            .rows_each = average,
            .fields = {.in_pitch = choice_count() / choices_per_input,
                       .routing = is_grouped_ ? kForOneExpert : kForOneChoice,
                       .top_k = route_.top_k,
                       .choices_per_input = choices_per_input,
                       .member_words = route_.member_words}};
  }

  void choose() {
    chunk_.writer.add(
        {.kernel = "route",
         .reads = {chunk_.table(), chunk_.value(op_.scores), chunk_.vector(op_.selection_bias),
                   chunk_.vector(op_.expert_scales)},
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

  bool has_quantized_downs() const {
    return std::ranges::any_of(op_.experts, [&](const Experts::Expert& expert) {
      return !chunk_.program()[expert.down.weight].format.is_float();
    });
  }

  void gate_up(Range inner) {
    MatMulJob gated = job_for(chunk_.value(op_.in), inner, route_.top_k);
    gated.fields.activation = static_cast<int>(op_.rule.activation);
    if (op_.rule.clamp) {
      gated.fields.clamp_limit = op_.rule.clamp->limit;
      gated.fields.clamp_slope = op_.rule.clamp->slope;
    }
    if (op_.phase == Experts::Phase::both && has_quantized_downs()) {
      gated.fields.out_pitch = choice_count();
    }
    if (op_.rule.weighs_input) gated.input_weights = choices();
    record_job(chunk_, gated, each(&Experts::Expert::activated),
               op_.experts[0].gate ? each(&Experts::Expert::up) : std::vector<Projection>());
  }

  void down_and_sum(Range inner) {
    const std::vector<Projection> downs = each(&Experts::Expert::down);
    if (has_quantized_downs()) {
      chunk_.quantized.reset();
      if (op_.phase == Experts::Phase::both) {
        chunk_.swap_quants();
      } else {
        record_quantize(chunk_, inner, chunk_.program()[downs[0].weight].columns, route_.top_k);
      }
    }
    const Range parts = chunk_.space.scratch(Scratch::parts);
    record_job(chunk_, job_for(inner, parts, 1), downs);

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

void record_quantization(ChunkRecorder& chunk, const Quantized& wanted) {
  if (chunk.quantized && chunk.quantized->value == wanted.value) return;
  record_quantize(chunk, chunk.value(wanted.source()), chunk.width(wanted.value), 1,
                  wanted.norm != nullptr ? std::optional(wanted.norm->gain) : std::nullopt);
  chunk.quantized = wanted;
}

// The parts need no barrier between them, so they run side by side.
void record_matmul(ChunkRecorder& chunk, const program::MatMul& op,
                   const std::optional<Quantized>& next) {
  const std::vector<std::optional<RowBiases>> row_biases = record_row_biases(chunk, op);
  bool makes_next = false;
  for (const program::MatMul::Part& part : op.parts) {
    MatMulJob job{.floats = chunk.value(op.in),
                  .out = chunk.value(part.out),
                  .rows_each = chunk.shape.rows,
                  .fields = {.in_pitch = chunk.shape.rows,
                             .activation = static_cast<int>(part.activation),
                             .routing = kForAllRows,
                             .choices_per_input = 1}};
    if (part.residual) job.residual = chunk.value(*part.residual);
    job.row_biases = row_biases[&part - op.parts.data()];
    if (next && next->source() == part.out) {
      makes_next = true;
      job.fields.out_pitch = chunk.shape.rows;
      if (next->norm != nullptr) {
        job.fields.flags = kHasGains;
        job.routes_or_gains = chunk.vector(next->norm->gain);
      }
    }
    record_job(chunk, job, {&part.main, 1},
               part.factor ? std::span(&*part.factor, 1) : std::span<const Projection>());
  }
  if (!makes_next) return;
  chunk.swap_quants();
  chunk.quantized = next;
}

// Each head of a row counts as a row of its own.
void record_op(ChunkRecorder& chunk, const program::HeadMatMul& op) {
  const auto heads = static_cast<int>(op.heads.size());
  std::vector<Projection> projections;
  bool has_quants = false;
  for (const program::WeightId id : op.heads) {
    projections.push_back({id});
    has_quants |= !chunk.program()[id].format.is_float();
  }
  if (has_quants) {
    chunk.quantized.reset();
    record_quantize(chunk, chunk.value(op.in), chunk.width(op.in) / heads, heads);
  }
  record_job(chunk,
             {.floats = chunk.value(op.in),
              .out = chunk.value(op.out),
              .rows_each = chunk.shape.rows,
              .fields = {.in_pitch = chunk.shape.rows * heads,
                         .routing = kForOneHead,
                         .top_k = heads,
                         .choices_per_input = 1}},
             projections);
}

void record_op(ChunkRecorder& chunk, const Experts& op) { ExpertsRecorder(chunk, op).record(); }

}  // namespace plait::backend::gpu
