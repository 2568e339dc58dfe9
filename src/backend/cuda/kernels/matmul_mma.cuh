// A warp's part of a matmul on tensor cores: one panel of weights times a tile of input rows.
//
// The weights are the 16-row operand, and go from memory straight to registers, as in Marlin. The
// inputs are the 8-wide one, and come through shared memory by cp.async. Quants are multiplied as
// int8 and scaled with the arithmetic of add_group(), so the result has the bits of gemv.comp's.
// Half floats are multiplied as TF32, which holds them exactly and has the range of the inputs.
// Their bits are the same in both kernels that include this, but not those of the portable ones.
//
// The kernel first includes matmul.glsl, and defines kTileRows, kMaxStageUnits and kCopiers, the
// number of threads that share the inputs: a warp or the block.

CONST uint kKnownBits = Nth<0, kVariant...>::value;
CONST bool kIsHalves = kKnownBits == 16;
CONST int kRowFragments = kTileRows / 8;
// A stage loads while the last is multiplied. Formats that take more registers have shorter ones.
CONST uint kKnownCoding = Nth<2, kVariant...>::value;
CONST bool kIsPlain = (kKnownBits == 2 || kKnownBits == 4) && Nth<1, kVariant...>::value == 1 &&
                      (kKnownCoding == kSigned || (kKnownCoding == kWithCodebook && kTileRows == 8));
CONST bool kIsTight = kKnownBits == kAny || kKnownBits == kLatticeBits;
CONST int kStageUnits = kIsHalves || kIsPlain         ? kMaxStageUnits
                        : !kIsTight || kTileRows == 8 ? kMaxStageUnits / 2
                                                      : 1;
// A slab is one unit of the tile's inputs: [row][8 words], and then the planes of their scales and
// of each group's sums.
CONST int kPlaneWords = kTileRows < 16 ? 16 : kTileRows;
CONST int kSlabWords = kTileRows * kMmaSlabWordsPerRow + kMmaSlabPadding;
CONST int kStageWords = kStageUnits * kSlabWords;
static_assert(kSlabWords >= 8 * kTileRows + 3 * kPlaneWords);

FN int lane() { return thread() % 32; }
// The shuffle shows the compiler that all lanes agree, and so never diverge.
FN int warp() { return __shfl_sync(~0u, thread() / 32, 0); }
FN uint opaque_zero() { return uint(op.blocks) >> 31; }
// Otherwise all that follows from the thread's index is computed once, at the start, and the
// epilogue's share then takes registers from the main loop.
FN void forget_thread() { thread_ = copy_now(threadIdx.x, opaque_zero()) % kBlockThreads; }
FN float* shared_words() { return reinterpret_cast<float*>(dynamic_shared()); }

// Lane 4 * g + t has pair t of the panel's rows g, g + 8, g + 16 and g + 24, and the scales of the
// row with its own number.
struct PanelUnit {
  uvec2 pairs[4];
  PackedScales scales;
};

// Two neighbouring threads copy a row's quants, and one its scale. A thread has the same one or two
// rows in each unit that it copies.
CONST int kOwnRows = 2 * kTileRows > kCopiers ? 2 : 1;

struct Pipeline {
  int panel;
  int quant_rows[kOwnRows];
  int plane_row;
  int end;
  float* stages;
  int stage;  // The first word of the one that is loading.
  PanelUnit next[kStageUnits];
};

FN int copier() { return thread() % kCopiers; }
FN int quant_row(int own) { return (own * kCopiers + copier()) / 2 % kTileRows; }

// The inputs of a unit from `end` on become zeros, which change no sum.
FN void start_stage(Pipeline& pipe, int first) {
  UNROLL for (int ahead = 0; ahead < kStageUnits; ++ahead) {
    UNROLL for (int at = 0; at < 4; ++at) {
      pipe.next[ahead].pairs[at] =
          load_pair(pipe.panel, lane() / 4, 8 * at, first, ahead, lane() % 4);
    }
    pipe.next[ahead].scales = load_scales(pipe.panel, lane(), first, ahead);
  }
  float* const slabs = pipe.stages + pipe.stage;
  UNROLL for (int copy = 0; copy < kStageUnits * 2 * kTileRows / kCopiers; ++copy) {
    const int ahead = copy * kCopiers / (2 * kTileRows) + copier() / (2 * kTileRows);
    const int side = thread() % 2;
    copy_async(slabs + ahead * kSlabWords + 8 * quant_row(copy % kOwnRows) + 4 * side,
               inputs.start + (input_at(pipe.quant_rows[copy % kOwnRows], first + ahead) + side),
               kIsHalves || first + ahead < pipe.end);
  }
  // In this order, one load gives a lane its scales for two fragments.
  const int row = copier() % kTileRows;
  const int place = 8 * kTileRows + row / 16 * 16 + row % 8 / 2 * 4 + row / 8 % 2 * 2 + row % 2;
  UNROLL for (int done = 0; done < kStageUnits * kTileRows && !kIsHalves; done += kCopiers) {
    const int ahead = done / kTileRows + copier() / kTileRows;
    if (kStageUnits * kTileRows < kCopiers && ahead >= kStageUnits) break;
    UNROLL for (int own = 0; own <= int(kGroups); ++own) {
      if (own > 0 && kOffsets == 0u) break;
      const int plane = own == 0 ? kScalePlane : sum_plane(own - 1);
      copy_async<4>(slabs + ahead * kSlabWords + own * kPlaneWords + place,
                    input_planes.start + input_plane_at(plane, pipe.plane_row, first + ahead),
                    first + ahead < pipe.end);
    }
  }
  commit_copies();
}

// Starts on the units from `first` to `end`. `stages` has room for two.
FN Pipeline start_pipeline(Work work, int first_member, int column, int first, int end,
                           float* stages) {
  Pipeline pipe;
  pipe.panel = panel_start(work, column);
  UNROLL for (int own = 0; own < kOwnRows; ++own) {
    pipe.quant_rows[own] = input_row(work, first_member + quant_row(own));
  }
  pipe.plane_row = input_row(work, first_member + copier() % kTileRows);
  pipe.end = end;
  pipe.stages = stages;
  pipe.stage = 0;
  start_stage(pipe, first);
  return pipe;
}

// These are [the panel's half][fragment of input rows][the lane's four sums].
struct Sums {
  float all[2][kRowFragments][4];
};

FN uvec2 input_pair(const float* slab, int fragment) {
  return reinterpret_cast<const uvec2*>(slab)[32 * fragment + lane()];
}

FN vec2 input_factors(const float* slab, int plane, int fragment) {
  const float* start = slab + 8 * kTileRows + plane * kPlaneWords;
  const vec4 both = reinterpret_cast<const vec4*>(start)[fragment / 2 * 4 + lane() % 4];
  return fragment % 2 == 0 ? vec2(both.x, both.y) : vec2(both.z, both.w);
}

FN void add_halves(Sums& sums, const uvec2 (&w)[4], const float* slab) {
  UNROLL for (int fragment = 0; fragment < kRowFragments; ++fragment) {
    const uvec2 x = input_pair(slab, fragment);
    const uint right[2] = {round_to_tf32(x.x), round_to_tf32(x.y)};
    UNROLL for (int side = 0; side < 2; ++side) {
      const uint left[4] = {w[2 * side].x, w[2 * side + 1].x, w[2 * side].y, w[2 * side + 1].y};
      multiply_tf32(left, right, sums.all[side][fragment]);
    }
  }
}

// An integer that is added to the bits of 1.5 * 2^23 is that float plus the integer. The pivot
// times a scale of 22 bits is exact, so one fma both converts and scales the dot product.
CONST int kPivotBits = 0x4B400000;
CONST float kPivot = 12582912.0f;

FN void add_quants(Sums& sums, const uvec2 (&quads)[4], vec4 factors, const float* slab,
                   int group) {
  uvec2 w[4];
  float scales[4];
  float offsets[4];
  const vec2 own = group == 0 ? vec2(factors.x, factors.z) : vec2(factors.y, factors.w);
  UNROLL for (int at = 0; at < 4; ++at) {
    w[at] = kGroups == 1u || lane() % 4 / 2 == group ? quads[at] : uvec2(0u);
    scales[at] = __shfl_sync(~0u, own.x, 8 * at + lane() / 4);
    offsets[at] = kOffsets != 0u ? __shfl_sync(~0u, own.y, 8 * at + lane() / 4) : 0.0f;
  }
  UNROLL for (int fragment = 0; fragment < kRowFragments; ++fragment) {
    const uvec2 x = input_pair(slab, fragment);
    const uint right[2] = {x.x, x.y};
    const vec2 x_scales = input_factors(slab, 0, fragment);
    const vec2 x_sums = kOffsets != 0u ? input_factors(slab, 1 + group, fragment) : vec2(0.0f);
    UNROLL for (int side = 0; side < 2; ++side) {
      const uint left[4] = {w[2 * side].x, w[2 * side + 1].x, w[2 * side].y, w[2 * side + 1].y};
      int dots[4] = {kPivotBits, kPivotBits, kPivotBits, kPivotBits};
      multiply_bytes(left, right, dots);
      UNROLL for (int at = 0; at < 4; ++at) {
        const float scale = scales[2 * side + at / 2];
        float& sum = sums.all[side][fragment][at];
        sum = fma(fma(intBitsToFloat(dots[at]), scale, -kPivot * scale), x_scales[at % 2], sum);
        if (kOffsets != 0u) sum = fma(offsets[2 * side + at / 2], x_sums[at % 2], sum);
      }
    }
  }
}

FN void add_panel_unit(Sums& sums, const PanelUnit& loaded, const float* slab) {
  uvec2 w[4];
  UNROLL for (int at = 0; at < 4; ++at) {
    w[at] = unpack_pair(loaded.pairs[at], lane() / 4 + 8 * at, lane() % 4);
  }
  if constexpr (kIsHalves) {
    add_halves(sums, w, slab);
  } else {
    const vec4 factors = unpack_scales(loaded.scales, lane());
    // Two groups at once would spill registers.
    NO_UNROLL for (int group = 0; group < int(kGroups); ++group) {
      add_quants(sums, w, factors, slab, group);
    }
  }
}

// Waits for a unit, and frees its registers for the next stage's loads. Left to itself, ptxas
// copies the next stage in the middle of this one, and so waits for it there.
FN PanelUnit take(PanelUnit unit) {
  const uint zero = opaque_zero();
  UNROLL for (uvec2& pair : unit.pairs) {
    pair.x = copy_now(pair.x, zero);
    if (pair_has_two_words()) pair.y = copy_now(pair.y, zero);
  }
  if (kIsHalves) return unit;
  unit.scales.sub_scales = copy_now(unit.scales.sub_scales, zero);
  unit.scales.scale = copy_now(unit.scales.scale, zero);
  if (kOffsets != 0u) unit.scales.offset = copy_now(unit.scales.offset, zero);
  return unit;
}

FN void meet_copiers() { kCopiers == 32 ? __syncwarp() : barrier(); }

// Sums the K split that starts at `first`. Loads to registers go a stage at a time, because a wait
// for one of them is a wait for all.
FN Sums sum_k_split(Pipeline& pipe, int first) {
  Sums sums{};
  for (const int stop = min(first + units_per_k_split(), pipe.end); first < stop;
       first += kStageUnits) {
    PanelUnit loaded[kStageUnits];
    UNROLL for (int at = 0; at < kStageUnits; ++at) loaded[at] = take(pipe.next[at]);
    const float* slabs = pipe.stages + pipe.stage;
    pipe.stage = kStageWords - pipe.stage;
    wait_for_copies<0>();
    meet_copiers();
    if (first + kStageUnits < pipe.end) start_stage(pipe, first + kStageUnits);
    UNROLL for (int at = 0; at < kStageUnits; ++at) {
      add_panel_unit(sums, loaded[at], slabs + at * kSlabWords);
    }
  }
  return sums;
}

// Writes the sums as [input row][the panel's row]. A stride of 4 more than a multiple of 32 spreads
// them over all banks.
FN void store_panel_sums(const Sums& sums, float* to, int stride) {
  forget_thread();
  to += lane() % 4 * 2 * stride + lane() / 4;
  UNROLL for (int fragment = 0; fragment < kRowFragments; ++fragment) {
    UNROLL for (int at = 0; at < 8; ++at) {
      to[(8 * fragment + at % 2) * stride + at / 2 * 8] = sums.all[at / 4][fragment][at % 4];
    }
  }
}
