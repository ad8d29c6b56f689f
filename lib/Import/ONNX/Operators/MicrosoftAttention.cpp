//===- MicrosoftAttention.cpp - ONNX Runtime's attention ------------------===//
//
// These operators are in the domain com.microsoft. Each becomes the standard
// Attention operator, so that it reaches the same kernels.
//
//===----------------------------------------------------------------------===//

#include "Attention.h"

namespace mlir::trt::importer {

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The standard operator, with the scale of `node`.
static Results attend(Node &node, ArrayRef<Tensor> inputs, Attributes others) {
  SmallVector<std::pair<StringRef, AttributeValue>, 4> attributes(others);
  if (float scale = node.getFloat("scale", 0); scale != 0)
    attributes.emplace_back("scale", scale);
  return applyOperator(node.builder, "Attention", inputs, attributes, 3);
}

//===----------------------------------------------------------------------===//
// Attention and MultiHeadAttention
//===----------------------------------------------------------------------===//

/// Which keys count, as `[batch, 1, query or 1, key]`. `mask` has a flag for
/// each key, or the end of each sequence and then perhaps its start.
static Tensor readKeyMask(Tensor mask, const Dim &batch, const Dim &keys) {
  Builder &builder = mask.getBuilder();
  if (mask.rank() == 2)
    return insertAxis(insertAxis(mask > 0, 1), 1);
  if (mask.rank() == 3)
    return insertAxis(mask > 0, 1);
  if (failed(checkRank(mask, "mask", 1)))
    return mask;
  Dim count = mask.dims()[0], hasStarts = isEqual(count, 2 * batch);
  builder.require(either(isEqual(count, batch), hasStarts),
                  "expected a mask with one or two entries for each of " +
                      batch.str() + " sequences, got " + count.str());
  Tensor key = builder.iota(keys, 3, 4);
  mask = padTo(mask.cast(key.elementType()), 0, 2 * batch);
  return (key < along(mask.slice(0, 0, batch), 0, 4)) &
         ~(key < along(mask.slice(0, batch, batch), 0, 4));
}

namespace {
/// The first three have their heads split. The others may be null.
struct AttentionInputs {
  Tensor q, k, v, mask, bias, pastKeys, pastValues;
};
} // namespace

/// Gives the result with its heads joined, and all keys and values.
static Results attendWithMask(Node &node, AttentionInputs in) {
  float hidden = node.getFloat("mask_filter_value", -10000);
  if (failed(checkRank(in.q, "query", 4)) ||
      failed(checkRank(in.k, "key", 4)) ||
      (in.pastKeys && failed(checkRank(in.pastKeys, "past", 4))))
    return {};
  Dim queries = in.q.dims()[2], past = in.pastKeys ? in.pastKeys.dims()[2] : 0,
      keys = past + in.k.dims()[2];
  if (in.mask) {
    Tensor penalty = where(readKeyMask(in.mask, in.q.dims()[0], keys),
                           in.q.scalar(0), hidden);
    in.bias = in.bias ? in.bias + penalty : penalty;
  }
  if (node.getInt("unidirectional", 0)) {
    // A single query sees all keys, also those of a cache that the graph keeps.
    Tensor key = node.builder.iota(keys, 3, 4);
    Dim first = queries == in.k.dims()[2]
                    ? past
                    : select(isEqual(queries, 1), keys, past);
    Tensor last = node.builder.iota(queries, 2, 4) + numberLike(key, first);
    in.bias =
        where(~(key > last), in.bias ? in.bias : in.q.scalar(0), -kInfinity);
  }
  Results results =
      attend(node, {in.q, in.k, in.v, in.bias, in.pastKeys, in.pastValues}, {});
  results[0] = joinHeads(results[0], node.input(0));
  return results;
}

/// `projected` holds the queries, keys and values side by side.
static Results attendToProjection(Node &node, Tensor projected, Tensor mask,
                                  Tensor past, Tensor bias) {
  if (node.getInt("do_rotary", 0) ||
      node.getInt("past_present_share_buffer", 0))
    return node.fail(
        "expected 'do_rotary' and 'past_present_share_buffer' to be 0");
  node.ignore({"rotary_embedding_dim"});
  if (failed(checkRank(projected, "input", 3)))
    return {};
  Dim total = projected.dims()[2];
  Dims widths(3, total / 3);
  if (node.has("qkv_hidden_sizes"))
    widths = llvm::to_vector_of<Dim, 4>(node.getInts("qkv_hidden_sizes"));
  if (widths.size() != 3 || isEqual(llvm::sum_of(widths), total) == 0)
    return node.fail("expected three widths that add up to ", total.str(),
                     ", got ", toString(widths));
  auto getPart = [&](const Dim &start, const Dim &width) {
    return splitHeads(node, projected.slice(2, start, width), "num_heads");
  };
  auto getPast = [&](int64_t index) {
    return past ? past.slice(0, index, 1).squeeze(0) : past;
  };
  Results results = attendWithMask(
      node, {getPart(0, widths[0]), getPart(widths[0], widths[1]),
             getPart(widths[0] + widths[1], widths[2]), mask, bias, getPast(0),
             getPast(1)});
  if (node.builder.hasFailed() || node.getNumOutputs() == 1)
    return results;
  return {
      results[0],
      concatenate({insertAxis(results[1], 0), insertAxis(results[2], 0)}, 0)};
}

static Results importAttention(Node &node) {
  Tensor projected = matmul(node.input(0), node.input(1));
  return attendToProjection(
      node, node.hasInput(2) ? projected + node.input(2) : projected,
      node.optionalInput(3), node.optionalInput(4), node.optionalInput(5));
}

static Results importQAttention(Node &node) {
  Tensor bias = node.input(2);
  Tensor projected =
      call(microsoft("MatMulIntegerToFloat"),
           {node.input(0), node.input(1), node.input(3), node.input(4),
            node.optionalInput(6), node.optionalInput(7), bias});
  return attendToProjection(node, projected, node.optionalInput(5),
                            node.optionalInput(8), {});
}

static Results importMultiHeadAttention(Node &node) {
  Tensor query = node.input(0), key = node.optionalInput(1),
         bias = node.optionalInput(3);
  // Packed inputs are [batch, position, head, part, channel].
  auto unpack = [](Tensor x, int64_t part) {
    Tensor heads = x.slice(3, part, 1).squeeze(3);
    Dims sizes = heads.dims();
    return sizes.size() == 4
               ? heads.reshape({sizes[0], sizes[1], sizes[2] * sizes[3]})
               : heads;
  };
  std::array<Tensor, 3> parts;
  if (!key)
    parts = {unpack(query, 0), unpack(query, 1), unpack(query, 2)};
  else if (key.rank() == 5)
    parts = {query, unpack(key, 0), unpack(key, 1)};
  else
    parts = {query, key, node.input(2)};
  Dim start;
  for (Tensor &part : parts) {
    // Keys and values whose heads are split come from a cache, bias included.
    if (bias && part.rank() == 3) {
      Dim width = part.dims()[2];
      part = part + bias.slice(0, std::exchange(start, start + width), width);
    }
    part = splitHeads(node, part, "num_heads");
  }
  return attendWithMask(node, {parts[0], parts[1], parts[2],
                               node.optionalInput(4), node.optionalInput(5),
                               node.optionalInput(6), node.optionalInput(7)});
}

//===----------------------------------------------------------------------===//
// GroupQueryAttention and rotations
//===----------------------------------------------------------------------===//

/// Rotates as many channels of each head as the tables cover. `positions` is
/// `[batch or 1, position]`.
static Tensor rotate(Tensor x, Tensor cosines, Tensor sines, Tensor positions,
                     int64_t isInterleaved) {
  std::optional<int64_t> half =
      cosines.rank() == 2 ? cosines.dims()[1].getConstant() : std::nullopt;
  if (!half)
    return x.getBuilder().fail(
        "expected a table of cosines with a fixed number of columns, got ",
        toString(cosines.dims()));
  return call(
      "RotaryEmbedding", {x, cosines, sines, positions},
      {{"interleaved", isInterleaved}, {"rotary_embedding_dim", 2 * *half}});
}

static Tensor importRotaryEmbedding(Node &node) {
  Tensor x = node.input(0), positions = node.input(1), cosines = node.input(2);
  if (node.getInt("is_packed_batching", 0) || node.getFloat("scale", 1) != 1)
    return node.fail("expected a 'scale' of 1, and no packed batching");
  if (failed(checkRank(cosines, "cos_cache", 2)))
    return x;
  if (int64_t rotated = node.getInt("rotary_embedding_dim", 0))
    cosines = cosines.slice(1, 0, rotated / 2);
  Tensor heads = x;
  if (node.getInt("num_heads", 0) == 0 && x.rank() == 3) {
    Dims sizes = x.dims();
    Dim width = 2 * cosines.dims()[1];
    heads = x.reshape({sizes[0], sizes[1], sizes[2] / width, width})
                .transpose({0, 2, 1, 3});
  } else {
    heads = splitHeads(node, x, "num_heads");
  }
  if (node.builder.hasFailed())
    return x;
  // One number is the position of the first token.
  if (positions.rank() < 2)
    positions =
        positions.reshape({1, 1}) + node.builder.iota(heads.dims()[2], 1, 2);
  return joinHeads(rotate(heads, cosines, node.input(3), positions,
                          node.getInt("interleaved", 0)),
                   x);
}

/// The queries, keys and values, which may be packed in the first input.
static std::array<Tensor, 3> getGroupedHeads(Node &node) {
  Tensor x = node.input(0);
  if (failed(checkRank(x, "query", 3)))
    return {x, x, x};
  if (node.hasInput(1))
    return {splitHeads(node, x, "num_heads"),
            splitHeads(node, node.input(1), "kv_num_heads"),
            splitHeads(node, node.input(2), "kv_num_heads")};
  Dim queries = node.getInt("num_heads"), keys = node.getInt("kv_num_heads"),
      all = queries + 2 * keys;
  Dims sizes = x.dims();
  x = x.reshape({sizes[0], sizes[1], all, sizes[2] / all})
          .transpose({0, 2, 1, 3});
  return {x.slice(1, 0, queries), x.slice(1, queries, keys),
          x.slice(1, queries + keys, keys)};
}

/// The positions of `past`, which may be null, then `update` from each
/// sequence's own `start`, and then zeros. The longest sequence has `total`
/// positions, but a cache that is shared between steps keeps its `length`.
static Tensor extendCache(Tensor past, Tensor update, Tensor start,
                          const Dim &length, const Dim &total) {
  Builder &builder = update.getBuilder();
  if (!past)
    return padTo(update, 2, total);
  if (failed(checkRank(past, "past", 4)))
    return past;
  Dims before = update.dims();
  before[2] = length;
  for (auto [actual, expected] : llvm::zip_equal(past.dims(), before))
    builder.require(isEqual(actual, expected), "expected a past of shape " +
                                                   toString(before) + ", got " +
                                                   toString(past.dims()));
  auto fill = [&](Tensor rows, Tensor old) {
    Dims sizes = before;
    sizes[2] = rows.dims()[2];
    return where(rows < start, old,
                 builder.create<GatherOp>(IndexingMode::elements, update,
                                          (rows - start).broadcast(sizes), 2));
  };
  // In two parts, since a cache that grows in place keeps the first.
  Tensor added = builder.iota(max(total - length, 0), 2, 4);
  return concatenate(
      {fill(builder.iota(length, 2, 4), past.reshape(before)),
       fill(added + numberLike(added, length), update.scalar(0))},
      2);
}

static void checkCacheIsPlain(Node &node) {
  for (StringRef name : {"k_quant_type", "v_quant_type"})
    node.getChoice(name, {"NONE"});
  node.ignore({"kv_cache_bit_width"});
  if (node.getInt("sliding_window_cache", 0))
    node.fail("expected a cache that holds every position; give the model "
              "builder the option windowed_kv_cache=false");
}

/// Normalizes and rotates the queries and the keys. `place` has the queries'
/// positions in the cache.
static void encodePositions(Node &node, Tensor &q, Tensor &k, Tensor place) {
  node.ignore({"qk_norm_epsilon", "rotary_interleaved"});
  for (auto [x, index] : {std::pair(&q, 14), std::pair(&k, 15)})
    if (node.hasInput(index))
      *x = call("RMSNormalization", {*x, node.input(index)},
                {{"epsilon", node.getFloat("qk_norm_epsilon", 1e-6F)}});
  // These may be given without being used.
  node.optionalInput(7);
  node.optionalInput(8);
  Tensor given = node.optionalInput(9);
  if (!node.getInt("do_rotary", 0))
    return;
  Tensor positions = place.squeeze({1, 3});
  if (given && succeeded(checkRank(given, "position_ids", 2))) {
    // The first prompt counts on from the first entry.
    Dim queries = q.dims()[2], isFirst = isEqual(node.readScalar(6), queries);
    positions = where(numberLike(given, isFirst) > 0,
                      given.slice(0, 0, 1).slice(1, 0, 1) +
                          node.builder.iota(queries, 1, 2),
                      given);
  }
  for (Tensor *x : {&q, &k})
    *x = rotate(*x, node.input(7), node.input(8),
                positions.slice(1, 0, x->dims()[2]),
                node.getInt("rotary_interleaved", 0));
}

/// A sink is one more key that all queries see, with a value of 0.
static Tensor attendWithSinks(Node &node, Tensor q, Tensor k, Tensor v,
                              Tensor bias, Tensor sinks) {
  float scale = node.getFloat("scale", 0);
  Tensor scores = applySoftCap(
      node, getScores(q, k, scale != 0 ? std::optional(scale) : std::nullopt));
  if (node.builder.hasFailed())
    return scores;
  Dims sizes = scores.dims();
  Dim keys = std::exchange(sizes[3], 1);
  Tensor weights = node.builder.create<SoftmaxOp>(
      concatenate({scores + bias, sinks.broadcast(sizes)}, 3), 3);
  return matmul(weights.slice(3, 0, keys),
                repeatEach(v, 1, sizes[1] / v.dims()[1]));
}

static Results importGroupQueryAttention(Node &node) {
  Builder &builder = node.builder;
  auto [q, k, v] = getGroupedHeads(node);
  Tensor bias = node.optionalInput(10);
  Dim total = node.readScalar(6);
  checkCacheIsPlain(node);
  node.ignore({"qk_output"});
  if (builder.hasFailed() ||
      (bias && failed(checkRank(bias, "attention_bias", 4))))
    return {};
  // A layer that shares another's cache adds nothing to it.
  Dim queries = q.dims()[2], added = k.dims()[2];
  builder.require(either(isEqual(added, queries), isEqual(added, 0)),
                  "expected a key for each query, or none");
  Tensor last = checkRange(node.input(5), Dim(0), total - 1,
                           "an entry of 'seqlens_k' lies outside of the cache");
  Tensor lengths = along(last.cast(builder.getI64Type()), 0, 4) + 1;
  // A prompt that is padded on the right is shorter than the queries.
  auto getStart = [&](const Dim &count) {
    return maximum(lengths - numberLike(lengths, count), 0);
  };
  Tensor place = getStart(queries) + builder.iota(queries, 2, 4);
  encodePositions(node, q, k, place);
  Tensor past = node.optionalInput(3);
  Dim length = past && past.rank() == 4 ? past.dims()[2] : 0;
  k = extendCache(past, k, getStart(added), length, total);
  v = extendCache(node.optionalInput(4), v, getStart(added), length, total);

  Tensor sinks = node.optionalInput(11);
  if (node.getInt("smooth_softmax", 0) == 1 && !sinks)
    sinks = q.scalar(0);
  Tensor key = builder.iota(total, 3, 4), isVisible = key < lengths;
  if (node.getInt("causal", 1))
    isVisible = isVisible & ~(key > place);
  if (int64_t window = node.getInt("local_window_size", -1); window > 0)
    isVisible = isVisible & (place - key < numberLike(key, window));
  bias =
      where(isVisible, bias ? padTo(bias, 3, total) : q.scalar(0), -kInfinity);
  // The mask is the same for all layers, whatever the lengths of their caches.
  Tensor keys = k.slice(2, 0, total), values = v.slice(2, 0, total);
  Tensor y =
      sinks ? attendWithSinks(node, q, keys, values, bias, along(sinks, 1, 4))
            : attend(node, {q, keys, values, bias},
                     {{"softcap", node.getFloat("softcap", 0)}})[0];
  if (builder.hasFailed())
    return {};
  return {joinHeads(y, node.input(0)), k, v};
}

/// T5's bias, by buckets of the distance from a query to a key. The near half
/// of the buckets have one distance each, and the others grow geometrically.
static Tensor importRelativePositionBias(Node &node) {
  constexpr int64_t kMaxDistance = 1 << 20;
  Builder &builder = node.builder;
  Tensor table = node.input(0);
  bool isBidirectional = node.getInt("is_bidirectional", 0);
  int64_t farthest = node.getInt("max_distance");
  if (failed(checkRank(table, "bias_table", 2)))
    return table;
  int64_t count = table.dims()[0].getConstant().value_or(0) /
                  (isBidirectional ? 2 : 1),
          exact = count / 2;
  if (exact < 1 || farthest <= exact || farthest > kMaxDistance)
    return node.fail("expected a fixed number of buckets, and a 'max_distance' "
                     "from half of that to ",
                     kMaxDistance);
  // The GPU's logarithm is not exact enough at the borders of the buckets.
  auto buckets =
      llvm::map_to_vector(llvm::seq(farthest + 1), [&](int64_t distance) {
        if (distance < exact)
          return distance;
        auto logarithm = [&](int64_t x) {
          return std::log(static_cast<float>(x) / static_cast<float>(exact));
        };
        float part = logarithm(distance) / logarithm(farthest) *
                     static_cast<float>(count - exact);
        return std::min(exact + static_cast<int64_t>(part), count - 1);
      });
  Tensor back = builder.iota(node.readScalar(1), 0, 2) -
                builder.iota(node.readScalar(2), 1, 2);
  Tensor bucket = take(builder.constant(builder.getI64TensorAttr(buckets)),
                       minimum(isBidirectional ? abs(back) : maximum(back, 0),
                               static_cast<double>(farthest)),
                       0);
  if (isBidirectional)
    bucket = where(back < 0, bucket + static_cast<double>(count), bucket);
  return insertAxis(take(table.transpose({1, 0}), bucket, 1), 0);
}

void addMicrosoftAttentionOperators(Operators &operators) {
  operators[microsoft("RelativePositionBias")] = importRelativePositionBias;
  operators[microsoft("Attention")] = importAttention;
  operators[microsoft("GroupQueryAttention")] = importGroupQueryAttention;
  operators[microsoft("MultiHeadAttention")] = importMultiHeadAttention;
  operators[microsoft("QAttention")] = importQAttention;
  operators[microsoft("RotaryEmbedding")] = importRotaryEmbedding;
}

} // namespace mlir::trt::importer
