//===- Random.cpp - Random numbers ----------------------------------------===//

#include "Operators.h"

namespace mlir::trt::importer {

static Tensor draw(Node &node, Distribution distribution, ArrayRef<Dim> shape) {
  std::optional<uint64_t> seed;
  if (node.has("seed"))
    seed = llvm::bit_cast<uint32_t>(node.getFloat("seed"));
  return drawRandom(node.builder, distribution, shape, node.getOutputName(),
                    seed);
}

static Operator random(Distribution distribution, bool isLikeInput) {
  return [=](Node &node) {
    Tensor x =
        draw(node, distribution,
             isLikeInput ? node.input(0).dims()
                         : llvm::to_vector_of<Dim, 4>(node.getInts("shape")));
    Type type =
        node.getType("dtype", (isLikeInput ? node.input(0) : x).elementType());
    if (distribution == Distribution::normal)
      return (x * node.getFloat("scale", 1) + node.getFloat("mean", 0))
          .cast(type);
    float low = node.getFloat("low", 0);
    return (x * (node.getFloat("high", 1) - low) + low).cast(type);
  };
}

static Tensor importBernoulli(Node &node) {
  Tensor p = node.input(0), wide = p.widen();
  return (draw(node, Distribution::uniform, p.dims()).cast(wide.elementType()) <
          wide)
      .cast(node.getType("dtype", p.elementType()));
}

void addRandomOperators(Operators &operators) {
  operators["Bernoulli"] = importBernoulli;
  operators["RandomNormal"] = random(Distribution::normal, false);
  operators["RandomNormalLike"] = random(Distribution::normal, true);
  operators["RandomUniform"] = random(Distribution::uniform, false);
  operators["RandomUniformLike"] = random(Distribution::uniform, true);
}

} // namespace mlir::trt::importer
