//===- Recurrent.cpp - RNN, GRU and LSTM ----------------------------------===//
//
// One GEMM projects the inputs of all steps. Then one loop serves both
// directions, as a batch of two, so that a step is one GEMM and one map.
//
//===----------------------------------------------------------------------===//

#include "Import/Builder/Regions.h"
#include "Operators.h"

namespace mlir::trt::importer {
namespace {

struct Activation {
  bool operator==(const Activation &) const = default;
  Tensor operator()(Tensor x) const {
    return kind ? apply(*kind, x, alpha, beta) : x * *alpha + *beta;
  }

  /// The affine function has none.
  std::optional<ActivationKind> kind;
  /// Present if the function reads them.
  std::optional<float> alpha, beta;
};

/// With the default parameters.
std::optional<Activation> findActivation(StringRef name) {
  using enum ActivationKind;
  static const llvm::StringMap<Activation> activations = {
      {"relu", {relu}},
      {"tanh", {tanh}},
      {"sigmoid", {sigmoid}},
      {"affine", {std::nullopt, 1, 0}},
      {"leakyrelu", {leaky_relu, 0.01F}},
      {"thresholdedrelu", {thresholded_relu, 1}},
      {"scaledtanh", {scaled_tanh, 1, 1}},
      {"hardsigmoid", {hard_sigmoid, 0.2F, 0.5F}},
      {"elu", {elu, 1}},
      {"softsign", {softsign}},
      {"softplus", {softplus, 1, 1}},
  };
  auto entry = activations.find(name.lower());
  if (entry == activations.end())
    return std::nullopt;
  return entry->second;
}

/// What the three operators share. Within a step, tensors have the axes
/// [direction, batch, channel].
class Recurrent {
public:
  /// Takes a step's projected input and the states, and gives the next states.
  using Cell = function_ref<Results(Tensor projected, ArrayRef<Tensor> states)>;

  Recurrent(Node &node, int64_t gates, ArrayRef<StringRef> defaults)
      : node(node), isBatchFirst(node.getInt("layout", 0)) {
    StringRef direction =
        node.getChoice("direction", {"forward", "reverse", "bidirectional"});
    if (direction != "reverse")
      sweeps.push_back({0, false});
    if (direction != "forward")
      sweeps.push_back({0, true});
    directions = std::ssize(sweeps);
    readActivations(defaults);
    if (node.has("clip"))
      clip = node.getFloat("clip");

    x = swapIfBatchFirst(node.input(0));
    Tensor given = node.input(2);
    if (x.rank() != 3 || given.rank() != 3) {
      node.fail("expected X and R of rank 3, got ", x.rank(), " and ",
                given.rank());
      x = r = inputBias = stateBias = given;
      return;
    }
    length = x.dims()[0];
    batch = x.dims()[1];
    hidden = node.has("hidden_size") ? Dim(node.getInt("hidden_size"))
                                     : given.dims()[2];
    width = gates * hidden;
    r = expect(given, "R", {directions, width, hidden}).transpose({0, 2, 1});
    Tensor biases = expect(node.optionalInput(3), "B", {directions, 2 * width})
                        .reshape({directions, 1, 2 * width});
    inputBias = biases.slice(2, 0, width);
    stateBias = biases.slice(2, width, width);
  }

  /// Checks the shape of an input. One that is left out is all zeros.
  Tensor expect(Tensor given, StringRef name, const Dims &shape) {
    if (!given)
      return x.scalar(0).reshape(Dims(shape.size(), 1)).broadcast(shape);
    node.builder.require(hasShape(given, shape),
                         "expected " + name + " of shape " + toString(shape) +
                             ", got " + toString(given.dims()));
    return given.reshape(shape);
  }

  Tensor getInitialState(size_t index, StringRef name) {
    Tensor given = node.optionalInput(index);
    return expect(given ? swapIfBatchFirst(given) : given, name,
                  {directions, batch, hidden});
  }

  Tensor getGates(Tensor all, int64_t first, int64_t count = 1) const {
    // Joined gate by gate, the directions fuse into the kernel that needs each.
    auto joined = all.getDefiningOp<ConcatOp>();
    if (!joined || joined.getAxis() != 0)
      return all.slice(2, first * hidden, count * hidden);
    SmallVector<Tensor> parts;
    for (Value part : joined.getInputs())
      parts.push_back(getGates({node.builder, part}, first, count));
    return concatenate(parts, 0);
  }

  Tensor multiply(Tensor state, Tensor weights) const {
    return node.builder.create<MatMulOp>(state.cast(x.elementType()), weights);
  }

  /// Applies each direction's activation number `index`.
  Tensor activate(size_t index, Tensor value) const {
    const Activation &first = activations[index];
    const Activation &last =
        activations[index + activations.size() / directions * (directions - 1)];
    if (first == last)
      return first(value);
    return concatenate(
        {first(value.slice(0, 0, 1)), last(value.slice(0, 1, 1))}, 0);
  }

  Tensor activateGate(size_t index, Tensor value) const {
    return activate(index,
                    clip ? apply(ActivationKind::clip, value, -*clip, *clip)
                         : value);
  }

  /// Gives the first state at every step, and then each last state.
  Results run(Tensor bias, ArrayRef<Tensor> initial, Cell cell) {
    Loop loop{.count = length, .states{initial}, .iterators = sweeps};
    Tensor projected = project(bias), lengths = node.optionalInput(4);
    for (int64_t i : llvm::seq(directions))
      loop.iterated.push_back(projected.slice(2, i * width, width));
    if (lengths) {
      lengths = checkLengths(expect(lengths, "sequence_lens", {batch}), length)
                    .cast(node.builder.getI64Type())
                    .reshape({batch, 1});
      // A reversed sequence keeps its initial state until its own last step.
      Tensor times = node.builder.iota(length, 0, 4);
      loop.iterated.push_back(followDirections(times.broadcast(
                                  {length, directions, 1, 1})) < lengths);
      loop.iterators.emplace_back();
    }

    Results results =
        buildLoop(node.builder, loop, [&](const Dim &, ArrayRef<Tensor> all) {
          ArrayRef<Tensor> states = all.take_front(initial.size());
          auto steps =
              llvm::map_to_vector(all.slice(states.size(), directions),
                                  [](Tensor t) { return t.withRank(3); });
          Results next = cell(concatenate(steps, 0), states);
          for (auto [state, old] : llvm::zip_equal(next, states)) {
            state = state.cast(old.elementType());
            state = lengths ? where(all.back(), state, old) : state;
          }
          next.push_back(Tensor(next.front()));
          return next;
        });
    if (node.builder.hasFailed())
      return {};

    Tensor y = followDirections(results.pop_back_val());
    if (lengths)
      y = where(node.builder.iota(length, 0, 4) < lengths, y, 0);
    for (Tensor &state : results) {
      // As in ONNX Runtime, an empty sequence has no last state.
      state = lengths ? where(lengths > 0, state, 0) : state;
      state = swapIfBatchFirst(state.cast(x.elementType()));
    }
    results.insert(results.begin(),
                   isBatchFirst ? y.transpose({2, 0, 1, 3}) : y);
    return results;
  }

  /// The weights of the state, as [direction, hidden, gates * hidden].
  Tensor r;
  Tensor inputBias, stateBias;
  int64_t directions;
  Dim hidden;

private:
  void readActivations(ArrayRef<StringRef> defaults) {
    size_t count = directions * defaults.size();
    SmallVector<StringRef> names = node.getStrings("activations");
    // RNN's default in the schema lists two, whatever the direction.
    if (!names.empty() && names.size() < count)
      node.fail("expected ", count, " activations, got ", names.size());
    // Each activation takes the next of the parameters that it needs.
    auto readReversed = [&](StringRef name) {
      return llvm::to_vector(llvm::reverse(
          node.has(name) ? node.getFloats(name) : SmallVector<float>()));
    };
    auto alphas = readReversed("activation_alpha"),
         betas = readReversed("activation_beta");
    for (size_t i : llvm::seq(count)) {
      StringRef name =
          i < names.size() ? names[i] : defaults[i % defaults.size()];
      std::optional<Activation> f = findActivation(name);
      if (!f) {
        node.fail("expected a known activation, got '", name, "'");
        f = findActivation(defaults.front());
      }
      // ONNX's Softplus lacks the dialect's parameters.
      bool isFixed = f->kind == ActivationKind::softplus;
      if (f->alpha && !isFixed && !alphas.empty())
        f->alpha = alphas.pop_back_val();
      if (f->beta && !isFixed && !betas.empty())
        f->beta = betas.pop_back_val();
      activations.push_back(*f);
    }
  }

  Tensor swapIfBatchFirst(Tensor tensor) const {
    return isBatchFirst ? tensor.transpose({1, 0, 2}) : tensor;
  }

  /// [time, batch, direction * gates * hidden]
  Tensor project(Tensor bias) {
    Dim inputs = x.rank() == 3 ? x.dims()[2] : 0, all = directions * width;
    Tensor w = expect(node.input(1), "W", {directions, width, inputs})
                   .reshape({1, all, inputs})
                   .transpose({0, 2, 1});
    return node.builder.create<MatMulOp>(x, w) + bias.reshape({all});
  }

  /// Turns [time, direction, ...] into [iteration, direction, ...], or back.
  Tensor followDirections(Tensor tensor) const {
    SmallVector<Tensor> parts;
    for (auto [i, sweep] : llvm::enumerate(sweeps)) {
      Tensor part = tensor.slice(1, static_cast<int64_t>(i), 1);
      parts.push_back(sweep.isReversed ? part.slice(0, length - 1, length, -1)
                                       : part);
    }
    return concatenate(parts, 1);
  }

  Node &node;
  bool isBatchFirst;
  SmallVector<Loop::Sweep> sweeps;
  SmallVector<Activation> activations;
  std::optional<float> clip;
  Tensor x;
  Dim length, batch, width;
};

} // namespace

static Results importRNN(Node &node) {
  Recurrent rnn(node, 1, {"tanh"});
  return rnn.run(rnn.inputBias + rnn.stateBias,
                 rnn.getInitialState(5, "initial_h"),
                 [&](Tensor projected, ArrayRef<Tensor> states) {
                   Tensor sum = rnn.multiply(states[0], rnn.r) + projected;
                   return rnn.activateGate(0, sum.widen());
                 });
}

static Results importGRU(Node &node) {
  Recurrent rnn(node, 3, {"sigmoid", "tanh"});
  bool resetsProduct = node.getInt("linear_before_reset", 0);
  auto cell = [&](Tensor projected, ArrayRef<Tensor> states) {
    Tensor h = states[0].widen();
    Tensor fromState = resetsProduct
                           ? rnn.multiply(states[0], rnn.r) + rnn.stateBias
                           : rnn.multiply(states[0], rnn.getGates(rnn.r, 0, 2));
    auto gate = [&](int64_t index) {
      return rnn.activateGate(0, rnn.getGates(projected, index).widen() +
                                     rnn.getGates(fromState, index).widen());
    };
    Tensor update = gate(0), reset = gate(1);
    Tensor recalled =
        resetsProduct ? reset * rnn.getGates(fromState, 2).widen()
                      : rnn.multiply(reset * h, rnn.getGates(rnn.r, 2)).widen();
    Tensor candidate =
        rnn.activateGate(1, recalled + rnn.getGates(projected, 2).widen());
    return candidate + update * (h - candidate);
  };
  return rnn.run(resetsProduct ? rnn.inputBias : rnn.inputBias + rnn.stateBias,
                 rnn.getInitialState(5, "initial_h"), cell);
}

static Results importLSTM(Node &node) {
  enum Gate : uint8_t { Input, Output, Forget, Candidate };
  Recurrent rnn(node, 4, {"sigmoid", "tanh", "tanh"});
  bool isCoupled = node.getInt("input_forget", 0);
  Tensor peepholes = node.optionalInput(7);
  if (peepholes)
    peepholes = rnn.expect(peepholes, "P", {rnn.directions, 3 * rnn.hidden})
                    .reshape({rnn.directions, 1, 3 * rnn.hidden});
  auto cell = [&](Tensor projected, ArrayRef<Tensor> states) -> Results {
    Tensor sums = rnn.multiply(states[0], rnn.r) + projected;
    auto gate = [&](Gate index, Tensor memory) {
      Tensor sum = rnn.getGates(sums, index).widen();
      if (peepholes)
        sum = sum + rnn.getGates(peepholes, index).widen() * memory;
      return rnn.activateGate(0, sum);
    };
    Tensor c = states[1], input = gate(Input, c);
    Tensor forget = isCoupled ? -input + 1 : gate(Forget, c);
    Tensor candidate =
        rnn.activateGate(1, rnn.getGates(sums, Candidate).widen());
    c = forget * c + input * candidate;
    Tensor output = gate(Output, c);
    return {output * rnn.activate(2, c), c};
  };
  // The memory is a sum over all steps, so it stays in f32.
  return rnn.run(rnn.inputBias + rnn.stateBias,
                 {rnn.getInitialState(5, "initial_h"),
                  rnn.getInitialState(6, "initial_c").widen()},
                 cell);
}

void addRecurrentOperators(Operators &operators) {
  operators["GRU"] = importGRU;
  operators["LSTM"] = importLSTM;
  operators["RNN"] = importRNN;
}

} // namespace mlir::trt::importer
