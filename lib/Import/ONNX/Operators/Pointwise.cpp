//===- Pointwise.cpp - Arithmetic, activations and casts ------------------===//

#include "Operators.h"
#include "trt/Dialect/TRT/Constants.h"

namespace mlir::trt::importer {

template <typename Kind>
static Operator unary(Kind kind) {
  return [kind](Node &node) { return apply(kind, node.input(0)); };
}

static Operator binary(ElementwiseKind kind) {
  return [kind](Node &node) {
    return apply(kind, node.broadcastInput(0), node.broadcastInput(1));
  };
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
  Type wide = exponent.isFloat() ? Type(node.builder.getF64Type())
                                 : node.builder.getI64Type();
  return pow(base.cast(wide), exponent.cast(wide)).cast(type);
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

static Tensor importCast(Node &node, Type type) {
  Tensor x = node.input(0);
  StringRef mode = node.getChoice("round_mode", {"up", "down", "nearest"});
  if (isa<Float8E8M0FNUType>(type))
    return castToE8M0(x,
                      mode == "up"     ? Rounding::Up
                      : mode == "down" ? Rounding::Down
                                       : Rounding::Nearest,
                      node.getInt("saturate", 1));
  auto target = dyn_cast<FloatType>(type);
  if (node.getInt("saturate", 1) && target && target.getWidth() == 8) {
    auto [least, greatest] = getFiniteRange(type);
    x = minimum(maximum(x.cast(node.builder.getF32Type()), least), greatest);
  }
  return x.cast(type);
}

static Tensor swish(Tensor x, Node &node) {
  return x * apply(ActivationKind::sigmoid, x * node.getFloat("alpha", 1));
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
    return apply(thresholded_relu, node.input(0), node.getFloat("alpha", 1));
  };
  operators["HardSwish"] = widened([](Tensor x, Node &) {
    return x * apply(hard_sigmoid, x, 1.0F / 6, 0.5F);
  });
  operators["Swish"] = widened(swish);
  operators["SwiGLU"] = widened([](Tensor x, Node &node) {
    return swish(x, node) * node.input(1).widen();
  });
  operators["Elu"] = [](Node &node) {
    return apply(elu, node.input(0), node.getFloat("alpha", 1));
  };
  operators["Celu"] = widened([](Tensor x, Node &node) {
    float alpha = node.getFloat("alpha", 1);
    return where(x > 0, x, (exp(x / alpha) - 1) * alpha);
  });
  operators["Selu"] = [](Node &node) {
    return apply(selu, node.input(0), node.getFloat("alpha", 1.67326319F),
                 node.getFloat("gamma", 1.05070102F));
  };
  operators["Softplus"] = [](Node &node) {
    return apply(softplus, node.input(0), 1, 1);
  };
  operators["Mish"] = widened([](Tensor x, Node &) {
    return x * apply(tanh, apply(softplus, x, 1, 1));
  });
  operators["Softsign"] = unary(softsign);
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
  operators["Tan"] = unary(UnaryKind::tan);
  operators["Asin"] = unary(UnaryKind::asin);
  operators["Acos"] = unary(UnaryKind::acos);
  operators["Atan"] = unary(UnaryKind::atan);
  operators["Sinh"] = unary(UnaryKind::sinh);
  operators["Cosh"] = unary(UnaryKind::cosh);
  operators["Asinh"] = unary(UnaryKind::asinh);
  operators["Acosh"] = unary(UnaryKind::acosh);
  operators["Atanh"] = unary(UnaryKind::atanh);
  operators["BitwiseNot"] = unary(UnaryKind::bitwise_not);
}

static void addArithmetic(Operators &operators) {
  using Kind = ElementwiseKind;
  operators["Add"] = binary(Kind::add);
  operators["Sub"] = binary(Kind::sub);
  operators["Mul"] = binary(Kind::mul);
  operators["Div"] = binary(Kind::div);
  operators["trt.FloorDiv"] = binary(Kind::floor_div);
  operators["Mod"] = [](Node &node) {
    return binary(node.getInt("fmod", 0) ? Kind::rem : Kind::mod)(node);
  };
  operators["Pow"] = importPow;
  operators["And"] = binary(Kind::logical_and);
  operators["Or"] = binary(Kind::logical_or);
  operators["Xor"] = binary(Kind::logical_xor);
  operators["BitwiseAnd"] = binary(Kind::bitwise_and);
  operators["BitwiseOr"] = binary(Kind::bitwise_or);
  operators["BitwiseXor"] = binary(Kind::bitwise_xor);
  operators["BitShift"] = [](Node &node) {
    bool isLeft = node.getChoice("direction", {"LEFT", "RIGHT"}) == "LEFT";
    return binary(isLeft ? Kind::shift_left : Kind::shift_right)(node);
  };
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
  operators["Where"] = [](Node &node) {
    return where(node.broadcastInput(0), node.broadcastInput(1),
                 node.broadcastInput(2));
  };
  operators["Cast"] = [](Node &node) {
    return importCast(node, getElementType(node.builder, node.getInt("to")));
  };
  operators["BitCast"] = [](Node &node) {
    Tensor x = node.input(0);
    Type type = getElementType(node.builder, node.getInt("to"));
    // To ONNX, a bool is a byte.
    auto asByte = [&](Type t) {
      return t.isInteger(1) ? node.builder.getI8Type() : t;
    };
    return node.builder
        .create<BitcastOp>(x.cast(asByte(x.elementType())), asByte(type))
        .cast(type);
  };
  operators["CastLike"] = [](Node &node) {
    // Its rank does not matter, and so may be a guess.
    Tensor like = node.anyInput(1);
    return importCast(node,
                      (node.builder.findRankGuess(like) ? like : node.input(1))
                          .elementType());
  };
}

} // namespace mlir::trt::importer
