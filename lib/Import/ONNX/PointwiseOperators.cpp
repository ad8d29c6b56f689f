//===- PointwiseOperators.cpp - Arithmetic, activations and casts ---------===//

#include "Node.h"
#include "trt/Dialect/TRT/Constants.h"

namespace mlir::trt::importer {

template <typename Kind>
static Operator unary(Kind kind) {
  return [kind](Node &node) { return apply(kind, node.input(0)); };
}

static Operator binary(ElementwiseKind kind) {
  return
      [kind](Node &node) { return apply(kind, node.input(0), node.input(1)); };
}

static Tensor combineInputs(Node &node, ElementwiseKind kind, Tensor first) {
  Type type = node.input(0).elementType();
  for (size_t i = 1; i < node.getNumInputs(); ++i) {
    Tensor next = node.input(i);
    first = apply(kind, first,
                  next.elementType() == type ? next.cast(first.elementType())
                                             : next);
  }
  return first;
}

static Operator variadic(ElementwiseKind kind) {
  return
      [kind](Node &node) { return combineInputs(node, kind, node.input(0)); };
}

static Tensor importPow(Node &node) {
  Tensor base = node.input(0), exponent = node.input(1);
  Type type = base.elementType();
  if (base.isFloat()) {
    if (exponent.elementType() != type)
      base = base.widen();
    return pow(base, exponent.cast(base.elementType())).cast(type);
  }
  Type f64 = node.builder.getF64Type();
  Tensor power = pow(base.cast(f64), exponent.cast(f64));
  // A power that comes out just below an integer must not be cut off.
  return (exponent.isFloat() ? power : apply(UnaryKind::round, power))
      .cast(type);
}

static Tensor importMod(Node &node) {
  Tensor a = node.input(0), b = node.input(1);
  if (a.isFloat())
    return node.fail("expected integer elements, got ", a.elementType());
  Tensor rest = a - a / b * b;
  if (node.getInt("fmod", 0))
    return rest;
  return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest);
}

static Tensor importIsInf(Node &node) {
  Tensor x = node.input(0), result = apply(UnaryKind::is_inf, x);
  if (!node.getInt("detect_negative", 1))
    result = result & (x > 0);
  if (!node.getInt("detect_positive", 1))
    result = result & (x < 0);
  return result;
}

static Tensor importClip(Node &node) {
  Tensor x = node.input(0);
  auto getBound = [&](StringRef name, size_t index) {
    if (node.opset >= 11)
      return node.optionalInput(index);
    return node.has(name) ? x.scalar(node.getFloat(name)) : Tensor();
  };
  Tensor low = getBound("min", 1), high = getBound("max", 2);
  if (low && high && x.isFloat() && !x.elementType().isF64())
    if (auto alpha = getSplatValue(low), beta = getSplatValue(high);
        alpha && beta)
      return apply(ActivationKind::clip, x, *alpha, *beta);
  if (low)
    x = maximum(x, low);
  return high ? minimum(x, high) : x;
}

static Results importDropout(Node &node) {
  node.ignore({"ratio", "seed"});
  node.optionalInput(1);
  if (Tensor training = node.optionalInput(2);
      training && getSplatValue(training) != 0)
    return node.fail("expected 'training_mode' to be the constant false");
  Tensor x = node.input(0), kept = x.scalar(1);
  if (node.opset >= 10)
    kept = kept.cast(node.builder.getI1Type());
  return {x, kept.broadcast(x.dims())};
}

static Tensor importCast(Node &node, Type type) {
  // These concern only 8-bit floats.
  node.ignore({"saturate", "round_mode"});
  return node.input(0).cast(type);
}

/// `log(1 + x)`. The quotient makes up for the rounding of the sum.
static Tensor logOnePlus(Tensor x) {
  Tensor sum = x + 1;
  return where(equal(sum, 1) | apply(UnaryKind::is_inf, sum), x,
               log(sum) * (x / (sum - 1)));
}

static Tensor softplus(Tensor x) {
  return maximum(x, 0) + logOnePlus(exp(-abs(x)));
}

static Tensor elu(Tensor x, Tensor exponent, float alpha) {
  return where(x > 0, x, (exp(exponent) - 1) * alpha);
}

static void addActivations(Operators &operators) {
  using enum ActivationKind;
  operators["Sigmoid"] = unary(sigmoid);
  operators["Tanh"] = unary(tanh);
  operators["Clip"] = importClip;
  operators["Relu"] = [](Node &node) {
    Tensor x = node.input(0);
    return x.isFloat() ? apply(relu, x) : maximum(x, 0);
  };
  operators["Gelu"] = [](Node &node) {
    bool isExact = node.getChoice("approximate", {"none", "tanh"}) == "none";
    return apply(isExact ? gelu_erf : gelu_tanh, node.input(0));
  };
  operators["LeakyRelu"] = [](Node &node) {
    return apply(leaky_relu, node.input(0), node.getFloat("alpha", 0.01F));
  };
  operators["HardSigmoid"] = [](Node &node) {
    return apply(hard_sigmoid, node.input(0), node.getFloat("alpha", 0.2F),
                 node.getFloat("beta", 0.5F));
  };
  operators["PRelu"] = [](Node &node) {
    Tensor x = node.input(0);
    return where(x < 0, x * node.input(1), x);
  };
  operators["ThresholdedRelu"] = [](Node &node) {
    Tensor x = node.input(0);
    return where(x.widen() > node.getFloat("alpha", 1), x, 0);
  };
  operators["HardSwish"] = widened([](Tensor x, Node &) {
    return x * apply(hard_sigmoid, x, 1.0F / 6, 0.5F);
  });
  operators["Swish"] = widened([](Tensor x, Node &node) {
    return x * apply(sigmoid, x * node.getFloat("alpha", 1));
  });
  operators["Elu"] = widened([](Tensor x, Node &node) {
    return elu(x, x, node.getFloat("alpha", 1));
  });
  operators["Celu"] = widened([](Tensor x, Node &node) {
    float alpha = node.getFloat("alpha", 1);
    return elu(x, x / alpha, alpha);
  });
  operators["Selu"] = widened([](Tensor x, Node &node) {
    return elu(x, x, node.getFloat("alpha", 1.67326319F)) *
           node.getFloat("gamma", 1.05070102F);
  });
  operators["Softplus"] = widened([](Tensor x, Node &) { return softplus(x); });
  operators["Mish"] =
      widened([](Tensor x, Node &) { return x * apply(tanh, softplus(x)); });
  operators["Softsign"] =
      widened([](Tensor x, Node &) { return x / (abs(x) + 1); });
  operators["Shrink"] = widened([](Tensor x, Node &node) {
    if (!x.isFloat())
      x = x.cast(node.builder.getF64Type());
    float limit = node.getFloat("lambd", 0.5F), bias = node.getFloat("bias", 0);
    return where(x < -limit, x + bias, where(x > limit, x - bias, 0));
  });
}

static void addFunctions(Operators &operators) {
  operators["Abs"] = unary(UnaryKind::abs);
  operators["Ceil"] = unary(UnaryKind::ceil);
  operators["Cos"] = unary(UnaryKind::cos);
  operators["Erf"] = unary(UnaryKind::erf);
  operators["Exp"] = unary(UnaryKind::exp);
  operators["Floor"] = unary(UnaryKind::floor);
  operators["IsInf"] = importIsInf;
  operators["IsNaN"] = unary(UnaryKind::is_nan);
  operators["Log"] = unary(UnaryKind::log);
  operators["Neg"] = unary(UnaryKind::neg);
  operators["Not"] = unary(UnaryKind::logical_not);
  operators["Reciprocal"] = unary(UnaryKind::recip);
  operators["Round"] = unary(UnaryKind::round);
  operators["Sign"] = unary(UnaryKind::sign);
  operators["Sin"] = unary(UnaryKind::sin);
  operators["Sqrt"] = unary(UnaryKind::sqrt);
  operators["Tan"] = widened([](Tensor x, Node &) {
    return apply(UnaryKind::sin, x) / apply(UnaryKind::cos, x);
  });
  auto cosh = [](Tensor x, Node &) { return (exp(x) + exp(-x)) * 0.5; };
  operators["Cosh"] = widened(cosh);
  // The difference of the exponentials would cancel near 0.
  operators["Sinh"] = widened([cosh](Tensor x, Node &node) {
    return apply(ActivationKind::tanh, x) * cosh(x, node);
  });
  operators["Atanh"] = widened(
      [](Tensor x, Node &) { return (logOnePlus(x) - logOnePlus(-x)) * 0.5; });
}

static void addArithmetic(Operators &operators) {
  using Kind = ElementwiseKind;
  operators["Add"] = binary(Kind::add);
  operators["Sub"] = binary(Kind::sub);
  operators["Mul"] = binary(Kind::mul);
  operators["Div"] = binary(Kind::div);
  operators["Mod"] = importMod;
  operators["Pow"] = importPow;
  operators["And"] = binary(Kind::logical_and);
  operators["Or"] = binary(Kind::logical_or);
  operators["Xor"] = binary(Kind::logical_xor);
  operators["Equal"] = binary(Kind::equal);
  operators["Less"] = binary(Kind::less);
  operators["LessOrEqual"] = binary(Kind::less_equal);
  operators["Greater"] = binary(Kind::greater);
  operators["GreaterOrEqual"] = binary(Kind::greater_equal);
  operators["Min"] = variadic(Kind::min);
  operators["Max"] = variadic(Kind::max);
  operators["Sum"] = variadic(Kind::add);
  operators["Mean"] = widened([](Tensor first, Node &node) {
    return combineInputs(node, Kind::add, first) /
           static_cast<double>(node.getNumInputs());
  });
}

void addPointwiseOperators(Operators &operators) {
  addActivations(operators);
  addFunctions(operators);
  addArithmetic(operators);
  operators["Identity"] = [](Node &node) { return node.anyInput(0); };
  operators["Dropout"] = importDropout;
  operators["Where"] = [](Node &node) {
    return where(node.input(0), node.input(1), node.input(2));
  };
  operators["Cast"] = [](Node &node) {
    return importCast(node, getElementType(node.builder, node.getInt("to")));
  };
  operators["CastLike"] = [](Node &node) {
    return importCast(node, node.input(1).elementType());
  };
}

} // namespace mlir::trt::importer
