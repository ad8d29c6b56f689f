//===- Attention.cpp - Attention, rotations and caches --------------------===//

#include "Attention.h"
#include "Import/Builder/Regions.h"

#include <cmath>

namespace mlir::trt::importer {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor splitHeads(Node &node, Tensor x, StringRef attribute) {
  int64_t heads = node.getInt(attribute, 0);
  Dims sizes = x.dims();
  if (sizes.size() == 4)
    return x;
  if (sizes.size() != 3 || heads < 1)
    return node.fail("expected a rank of 4, or of 3 with '", attribute,
                     "', got ", toString(sizes));
  return x.reshape({sizes[0], sizes[1], heads, sizes[2] / heads})
      .transpose({0, 2, 1, 3});
}

Tensor joinHeads(Tensor x, Tensor original) {
  Dims sizes = x.dims();
  if (original.rank() == 4 || sizes.size() != 4)
    return x;
  return x.transpose({0, 2, 1, 3})
      .reshape({sizes[0], sizes[2], sizes[1] * sizes[3]});
}

Tensor getScores(Tensor q, Tensor k, std::optional<float> scale) {
  Dim heads = q.dims()[1], repeats = heads / k.dims()[1];
  q.getBuilder().require(isEqual(repeats * k.dims()[1], heads),
                         "expected a multiple of " + k.dims()[1].str() +
                             " query heads, got " + heads.str());
  // Scaling both factors keeps a 16-bit product in range. In 16 bits, the
  // factor itself would be off by up to 0.4%.
  Type type = q.elementType();
  Tensor wide = q.widen();
  Tensor root =
      scale
          ? wide.scalar(std::sqrt(std::abs(*scale)))
          : sqrt(apply(UnaryKind::recip, sqrt(numberLike(wide, q.dims()[3]))));
  return matmul((wide * (scale.value_or(1) < 0 ? -root : root)).cast(type),
                repeatEach((k.widen() * root).cast(type), 1, repeats)
                    .transpose({0, 1, 3, 2}));
}

Tensor applySoftCap(Node &node, Tensor scores) {
  float cap = node.getFloat("softcap", 0);
  return cap > 0 ? apply(ActivationKind::scaled_tanh, scores, cap, 1 / cap)
                 : scores;
}

/// Which keys each query may see by their positions alone; null for all.
static Tensor getVisibleKeys(Node &node, const Dim &queries, const Dim &keys,
                             const Dim &past) {
  Builder &builder = node.builder;
  Tensor key = builder.iota(keys, 3, 4), visible;
  auto narrow = [&](Tensor condition) {
    visible = visible ? visible & condition : condition;
  };
  Tensor offset = numberLike(key, past);
  if (Tensor lengths = node.optionalInput(6)) {
    lengths = along(lengths, 0, 4);
    offset = lengths - numberLike(key, queries);
    narrow(key < lengths);
  }
  Tensor query = builder.iota(queries, 2, 4) + offset;
  int64_t left = node.getInt("left_window_size", -1),
          right = node.getInt("right_window_size", -1);
  if (node.getInt("is_causal", 0))
    right = 0;
  if (left >= 0)
    narrow(
        apply(ElementwiseKind::less_equal, query - key, numberLike(key, left)));
  if (right >= 0)
    narrow(apply(ElementwiseKind::less_equal, key,
                 query + numberLike(key, right)));
  return visible;
}

/// What the mask and `visible` add to the scores; null for nothing.
static Tensor getBias(Node &node, Tensor scores, const Dim &keys,
                      Tensor visible) {
  Tensor bias = node.optionalInput(3);
  if (bias) {
    bias = bias.elementType().isInteger(1)
               ? where(bias, scores.scalar(0), -kInfinity)
               : bias.cast(scores.elementType());
    bias = bias.withRank(4);
    if (failed(checkRank(bias, "attn_mask", 4)))
      return bias;
    Dims sizes = bias.dims();
    Dim given = std::exchange(sizes[3], keys);
    // Since opset 24, a mask that is too short hides the keys beyond it.
    if (node.opset < 24) {
      bias = bias.broadcast(sizes);
    } else {
      node.builder.require(isLessEqual(given, keys),
                           "expected a mask for at most " + keys.str() +
                               " keys, got one for " + given.str());
      bias = padTo(bias, 3, keys, -kInfinity);
    }
  }
  return visible ? where(visible, bias ? bias : scores.scalar(0), -kInfinity)
                 : bias;
}

/// This is the composition that `trt-raise-attention` turns into one kernel.
static Results importAttention(Node &node) {
  Tensor q = splitHeads(node, node.input(0), "q_num_heads");
  Tensor k = splitHeads(node, node.input(1), "kv_num_heads");
  Tensor v = splitHeads(node, node.input(2), "kv_num_heads");
  if (node.builder.hasFailed())
    return {};
  Dim newKeys = k.dims()[2];
  if (node.optionalInput(4) || node.optionalInput(5)) {
    k = concatenate({node.input(4), k}, 2);
    v = concatenate({node.input(5), v}, 2);
  }
  if (node.builder.hasFailed())
    return {};
  Dims sizes = q.dims();
  Dim keys = k.dims()[2], repeats = sizes[1] / k.dims()[1];
  Type type = q.elementType();
  Tensor scores = getScores(
      q, k,
      node.has("scale") ? std::optional(node.getFloat("scale")) : std::nullopt);
  SmallVector<Tensor> stages{scores};
  scores = applySoftCap(node, scores);
  stages.push_back(scores);
  Tensor bias = getBias(node, scores, keys,
                        getVisibleKeys(node, sizes[2], keys, keys - newKeys));
  stages.push_back(bias ? scores + bias : scores);
  Tensor weights = node.builder.create<SoftmaxOp>(
      stages.back().cast(node.getType("softmax_precision", type)), 3);
  // As in PyTorch, a NaN then stays even where the query sees no key.
  bool keepsNaN = node.getInt("trt_keeps_nan", 0);
  // A query that may see no key has no weights. Causality alone leaves it one.
  if (node.optionalInput(3) || node.optionalInput(6) ||
      node.getInt("left_window_size", -1) >= 0) {
    // The kernel finds the greatest score anyway, which spares a large bias a
    // pass of its own.
    Tensor tested =
        keepsNaN && bias.dims() == scores.dims() ? stages.back() : bias;
    weights =
        where(apply(ElementwiseKind::equal, tested.reduce(ReduceKind::max, 3),
                    tested.scalar(-kInfinity)),
              weights.scalar(0), weights);
  }
  stages.push_back(weights.cast(type));

  uint64_t stage = node.getInt("qk_matmul_output_mode", 0);
  if (stage >= stages.size())
    return node.fail("expected a 'qk_matmul_output_mode' from 0 to 3, got ",
                     stage);
  Tensor y = matmul(stages.back(), repeatEach(v, 1, repeats).cast(type));
  return {joinHeads(y, node.input(0)), k, v, stages[stage]};
}

/// A state `[batch, head, key channel, value channel]` takes in each key and
/// value in turn, and each query reads it.
static Results importLinearAttention(Node &node) {
  StringRef rule = node.getChoice("update_rule",
                                  {"gated_delta", "linear", "gated", "delta"});
  bool decays = rule.starts_with("gated"), corrects = rule.ends_with("delta");
  node.ignore({"chunk_size"});
  Tensor query = node.input(0), past = node.optionalInput(3);
  Tensor q = splitHeads(node, query.widen(), "q_num_heads");
  Tensor k = splitHeads(node, node.input(1).widen(), "kv_num_heads");
  Tensor v = splitHeads(node, node.input(2).widen(), "kv_num_heads");
  if (failed(checkRank(query, "query", 3)))
    return {};
  Dims sizes = q.dims(),
       stateSizes{sizes[0], k.dims()[1], sizes[3], v.dims()[3]};
  Dim batch = sizes[0], length = sizes[2], heads = stateSizes[1];

  // Each step is [batch, head, rows, channels]; a head's queries are its rows.
  auto asRows = [&](Tensor x) {
    return x.rank() == 4
               ? x.reshape({batch, x.dims()[1], length, 1, x.dims()[3]})
               : x;
  };
  Loop loop{.count = length};
  loop.states = {past ? past.widen() : q.scalar(0).broadcast(stateSizes)};
  loop.iterated = {
      moveAxis(q.reshape({batch, heads, sizes[1] / heads, length, sizes[3]}), 2,
               3),
      asRows(k), asRows(v)};
  if (decays)
    loop.iterated.push_back(
        asRows(exp(splitHeads(node, node.input(4).widen(), "kv_num_heads"))));
  if (corrects && succeeded(checkRank(node.input(5), "beta", 3)))
    loop.iterated.push_back(
        asRows(node.input(5).widen().withRank(4).transpose({1, 3, 2, 0})));
  loop.iterators.assign(loop.iterated.size(), {.axis = 2});
  loop.outputs = {{.axis = 1}};
  if (node.builder.hasFailed())
    return {};
  Results results =
      buildLoop(node.builder, loop, [&](const Dim &, ArrayRef<Tensor> x) {
        Tensor state = x[0], key = x[2], value = x[3];
        if (decays)
          state = state * moveAxis(x[4], 2, 3);
        if (corrects)
          value = x.back() * (value - matmul(key, state));
        state = state + moveAxis(key, 2, 3) * value;
        return Results{state, matmul(x[1], state)};
      });
  if (node.builder.hasFailed())
    return {};

  Tensor y = results[1].reshape({batch, length, sizes[1] * stateSizes[3]});
  float scale = node.getFloat("scale", 0);
  y = scale == 0 ? y / sqrt(numberLike(y, sizes[3])) : y * scale;
  return {y.cast(query.elementType()),
          results[0].cast((past ? past : query).elementType())};
}

static Tensor importRotaryEmbedding(Tensor input, Node &node) {
  Tensor x = splitHeads(node, input, "num_heads");
  if (node.builder.hasFailed())
    return x;
  Dims sizes = x.dims();
  int64_t given = node.getInt("rotary_embedding_dim", 0);
  Dim rotated = given == 0 ? sizes[3] : given, half = rotated / 2;
  auto getTable = [&](size_t index) {
    Tensor table = node.input(index), positions = node.optionalInput(3);
    if (positions && table.rank() > 0)
      table = take(table,
                   checkRange(positions, Dim(0), table.dims()[0] - 1,
                              "a position lies outside of the tables of sines "
                              "and cosines"),
                   0);
    return moveAxis(table.widen().withRank(4), 0, 1).slice(3, 0, half);
  };
  Tensor cosine = getTable(1), sine = getTable(2);
  bool isInterleaved = node.getInt("interleaved", 0);
  Dim stride = isInterleaved ? 2 : 1;
  Tensor a = x.slice(3, 0, half, stride),
         b = x.slice(3, isInterleaved ? 1 : half, half, stride);
  Tensor real = a * cosine - b * sine, imaginary = a * sine + b * cosine;
  Dims pairs{sizes[0], sizes[1], sizes[2], half, 1};
  Tensor y =
      isInterleaved
          ? concatenate({real.reshape(pairs), imaginary.reshape(pairs)}, 4)
          : concatenate({real, imaginary}, 3);
  y = y.reshape({sizes[0], sizes[1], sizes[2], rotated});
  return joinHeads(concatenate({y, x.slice(3, rotated, sizes[3] - rotated)}, 3),
                   input);
}

static Tensor importTensorScatter(Node &node) {
  Tensor cache = node.input(0), update = node.input(1);
  FailureOr<int64_t> axis =
      node.resolveAxis(node.getInt("axis", -2), cache.rank());
  if (failed(axis) || failed(checkRank(update, "update", cache.rank())))
    return {};
  Tensor positions =
      node.builder.iota(update.dims()[*axis], *axis, cache.rank());
  if (Tensor starts = node.optionalInput(2))
    positions = positions + along(starts, 0, cache.rank());
  if (node.getChoice("mode", {"linear", "circular"}) == "circular")
    positions = apply(ElementwiseKind::mod, positions,
                      numberLike(positions, cache.dims()[*axis]));
  else
    positions = checkRange(positions, Dim(0), cache.dims()[*axis] - 1,
                           "the update does not fit in the cache at its "
                           "'write_indices'");
  return node.builder.create<ScatterOp>(IndexingMode::elements, cache,
                                        positions.broadcast(update.dims()),
                                        update, *axis);
}

void addAttentionOperators(Operators &operators) {
  operators["Attention"] = importAttention;
  operators["LinearAttention"] = importLinearAttention;
  operators["RotaryEmbedding"] = widened(importRotaryEmbedding);
  operators["TensorScatter"] = importTensorScatter;
}

} // namespace mlir::trt::importer
