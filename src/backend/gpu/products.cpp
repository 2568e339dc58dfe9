// The dispatches of products, alone and in mixtures of experts.
#include <algorithm>

#include "backend/gpu/band_recorder.h"
#include "backend/gpu/strips.h"

namespace plait::backend::gpu {
namespace {
using program::Experts;
using program::Projection;

static_assert(static_cast<int>(program::Activation::silu) == kSilu &&
              static_cast<int>(program::Activation::gelu_tanh) == kGeluTanh &&
              static_cast<int>(program::Activation::gelu_erf) == kGeluErf);
static_assert(static_cast<int>(Experts::RoutingWeights::softmax_of_all) == kSoftmaxOfAll &&
              static_cast<int>(Experts::RoutingWeights::sigmoid) == kSigmoidShares);

// Up to here, tiles would be mostly empty, and too few to keep memory busy.
constexpr int kMaxFewRows = 32;
constexpr int kFewRowsAtOnce = 4;

// One matrix, or those of some experts, that meet the same input.
struct Product {
  Range floats;  // The input. Its codes are the band's.
  Range out;
  std::optional<Range> residual;
  std::optional<Range> routes;
  int rows_each;             // That a matrix meets: at most, or for experts, about.
  ProductParameters fields;  // All but those that follow from the matrix.
};

// Evenly spaced matrices of one layout, so that one dispatch can take them all.
struct MatrixRun {
  int first;
  int count = 1;
  const program::Weight* weight;
  Shard shard;
  std::optional<Shard> bias;
  std::int64_t spacing = 0;
  std::int64_t bias_spacing = 0;

  bool is_continued_by(const MatrixRun& next) const {
    const auto follows = [&](const Shard& own, const Shard& other, std::int64_t apart) {
      return other.buffer == own.buffer && other.offset > own.offset &&
             (count == 1 || other.offset == own.offset + count * apart);
    };
    return next.first == first + count && next.weight->format == weight->format &&
           next.shard.first_row == shard.first_row && next.shard.rows == shard.rows &&
           follows(shard, next.shard, spacing) && next.bias.has_value() == bias.has_value() &&
           (!bias || follows(*bias, *next.bias, bias_spacing));
  }
};

std::vector<MatrixRun> runs_of(const BandRecorder& band, std::span<const Projection> projections) {
  const GpuWeights& weights = *band.space.weights;
  std::vector<MatrixRun> runs;
  for (int index = 0; index < std::ssize(projections); ++index) {
    const Projection& projection = projections[index];
    for (const Shard& shard : weights.shards(projection.weight)) {
      MatrixRun next{.first = index, .weight = &band.program()[projection.weight], .shard = shard};
      if (projection.bias) next.bias = weights.shards(*projection.bias).front();
      if (runs.empty() || !runs.back().is_continued_by(next)) {
        runs.push_back(next);
        continue;
      }
      MatrixRun& run = runs.back();
      run.spacing = (shard.offset - run.shard.offset) / run.count;
      if (run.bias) run.bias_spacing = (next.bias->offset - run.bias->offset) / run.count;
      ++run.count;
    }
  }
  return runs;
}

void record_run(BandRecorder& band, const Product& product, const MatrixRun& run) {
  const program::Weight& weight = *run.weight;
  const StripLayout layout(weight);
  const bool is_float = weight.format.is_float();
  ProductParameters fields = product.fields;
  fields.strips = layout.strips();
  fields.blocks = ceil_div(weight.columns, program::kBlockColumns);
  fields.in_vectors = is_float ? fields.blocks * 8 : code_vectors(fields.blocks);
  fields.first_column = run.shard.first_row;
  fields.columns = run.shard.rows;
  fields.width = weight.rows;
  fields.stride = round_up(weight.rows, program::kPanelRows);
  fields.has_bias = run.bias.has_value();
  fields.has_residual = product.residual.has_value();
  fields.first_expert = run.first;
  fields.experts = run.count;
  fields.expert_vectors = static_cast<int>(run.spacing / kVectorBytes);
  fields.expert_bias_words = static_cast<int>(run.bias_spacing / kWordBytes);

  const auto spanning = [&](const Shard& first, std::int64_t spacing) {
    Range range = band.space.weights->range(first);
    range.bytes += (run.count - 1) * spacing;
    return range;
  };
  const int matrices = fields.routing == kForOneChoice ? band.shape.rows * fields.top_k : run.count;
  const bool has_matrix_units = band.space.queue.device().info().features == Features::matrix_units;
  Launch launch{
      .kernel = has_matrix_units && !is_float ? "product_matrix" : "product_tiled",
      .constants = layout.kernel_constants(),
      .reads = {band.table(), is_float ? product.floats : band.quants(),
                spanning(run.shard, run.spacing),
                run.bias ? spanning(*run.bias, run.bias_spacing) : band.table(),
                product.residual.value_or(band.table()), product.routes.value_or(band.table())},
      .writes = {product.out},
      .groups = {ceil_div(product.rows_each, kTileSize), ceil_div(fields.columns, kTileSize),
                 matrices},
      .multiply_adds = 1.0 * matrices * product.rows_each * fields.columns * weight.columns};
  if (product.rows_each <= kMaxFewRows) {
    const int at_once = product.rows_each == 1 ? 1 : kFewRowsAtOnce;
    launch.kernel = "product_few";
    launch.constants.push_back(at_once);
    launch.groups = {ceil_div(product.rows_each, at_once), fields.columns / kStripRows, matrices};
  }
  fields.row_groups = launch.groups[0];
  launch.parameters = parameters_of(fields);
  band.writer.add(std::move(launch));
}

void record_product(BandRecorder& band, const Product& product,
                    std::span<const Projection> projections) {
  for (const MatrixRun& run : runs_of(band, projections)) record_run(band, product, run);
}

void record_codes(BandRecorder& band, Range floats, int columns, int rows_each) {
  const RoundParameters round{ceil_div(columns, program::kBlockColumns), rows_each};
  const int blocks = band.shape.rows * rows_each * round.blocks;
  band.writer.add({.kernel = "round",
                   .reads = {band.table(), floats},
                   .writes = {band.quants()},
                   .parameters = parameters_of(round),
                   .groups = {ceil_div(blocks, kGroupThreads), 1, 1}});
  band.rounded.reset();
}

class ExpertsRecorder {
 public:
  ExpertsRecorder(BandRecorder& band, const Experts& op)
      : band_(band),
        op_(op),
        route_{.experts = static_cast<int>(op.experts.size()),
               .top_k = op.rule.top_k,
               .routing_weights = static_cast<int>(op.rule.routing_weights),
               .stride = band.stride(op.scores),
               .member_words = band.stage.plan.member_words()},
        // Grouping pays once experts are chosen more than once, on average.
        is_grouped_(band.shape.rows * op.rule.top_k > route_.experts) {}

  void record() {
    choose();
    const Range inner = op_.phase == Experts::Phase::both
                            ? band_.space.scratch(Scratch::inner)
                            : band_.value(op_.phase == Experts::Phase::gate_up ? op_.out : op_.in);
    if (op_.phase != Experts::Phase::down) expand(inner);
    if (op_.phase != Experts::Phase::gate_up) contract(inner);
  }

 private:
  Range choices() const { return band_.space.scratch(Scratch::choices); }
  Range members() const { return band_.space.scratch(Scratch::members); }

  std::vector<Projection> each(Projection Experts::Expert::*which) const {
    std::vector<Projection> projections;
    for (const Experts::Expert& network : op_.experts) projections.push_back(network.*which);
    return projections;
  }

  Product product(Range floats, Range out, int choices_per_input) const {
    const int average = ceil_div(band_.shape.rows * route_.top_k, route_.experts);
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
    band_.writer.add({.kernel = "route",
                      .reads = {band_.table(), band_.value(op_.scores)},
                      .writes = {choices()},
                      .parameters = parameters_of(route_),
                      .groups = {band_.shape.rows, 1, 1}});
    if (!is_grouped_) return;
    band_.writer.add({.kernel = "group_choices",
                      .reads = {band_.table(), choices()},
                      .writes = {members()},
                      .parameters = parameters_of(route_),
                      .groups = {route_.experts, 1, 1}});
  }

  void expand(Range inner) {
    Product gated = product(band_.value(op_.in), inner, route_.top_k);
    record_product(band_, gated, each(&Experts::Expert::up));
    gated.fields.activation = static_cast<int>(op_.rule.activation);
    gated.fields.has_factor = 1;
    if (op_.rule.clamp) {
      gated.fields.clamp_limit = op_.rule.clamp->limit;
      gated.fields.clamp_slope = op_.rule.clamp->slope;
    }
    record_product(band_, gated, each(&Experts::Expert::gate));
  }

  void contract(Range inner) {
    const std::vector<Projection> downs = each(&Experts::Expert::down);
    const auto weight_of = [&](const Projection& down) { return &band_.program()[down.weight]; };
    if (std::ranges::any_of(
            downs, [&](const Projection& down) { return !weight_of(down)->format.is_float(); })) {
      record_codes(band_, inner, weight_of(downs[0])->columns, route_.top_k);
    }
    const Range parts = band_.space.scratch(Scratch::parts);
    record_product(band_, product(inner, parts, 1), downs);

    RouteParameters mix = route_;
    mix.stride = band_.stride(op_.out);
    band_.writer.add({.kernel = "mix_experts",
                      .reads = {band_.table(), choices(), parts},
                      .writes = {band_.value(op_.out)},
                      .parameters = parameters_of(mix),
                      .groups = {ceil_div(mix.stride, kGroupThreads), band_.shape.rows, 1}});
  }

  BandRecorder& band_;
  const Experts& op_;
  RouteParameters route_;
  bool is_grouped_;
};

}  // namespace

void record_rounding(BandRecorder& band, program::ValueId id) {
  if (band.rounded != id) record_codes(band, band.value(id), band.width(id), 1);
  band.rounded = id;
}

// Factors go first, into the outputs. The parts of each pass need no barrier between them.
void record_op(BandRecorder& band, const program::MatMul& op) {
  const auto plain = [&](const program::MatMul::Part& part) {
    return Product{.floats = band.value(op.in),
                   .out = band.value(part.out),
                   .rows_each = band.shape.rows,
                   .fields = {.routing = kForAllRows, .choices_per_input = 1}};
  };
  for (const program::MatMul::Part& part : op.parts) {
    if (part.factor) record_product(band, plain(part), {&*part.factor, 1});
  }
  for (const program::MatMul::Part& part : op.parts) {
    Product product = plain(part);
    product.fields.activation = static_cast<int>(part.activation);
    product.fields.has_factor = part.factor.has_value();
    if (part.residual) product.residual = band.value(*part.residual);
    record_product(band, product, {&part.main, 1});
  }
}

void record_op(BandRecorder& band, const Experts& op) { ExpertsRecorder(band, op).record(); }

}  // namespace plait::backend::gpu
