#include <cmath>
#include <numeric>

#include "devices/messaging/framing.h"
#include "models/backend/cpu/robust_statistics.h"
#include "models/ops/optimizer.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/bench.h"
#include "tests/support/instruction_sets.h"

namespace starling::kernels_test {
namespace {

const std::string kConfig = R"(
data: {name: synthetic, features: 37, examples: 300, test_examples: 150, partition: {kind: iid, examples: 10}}
strategy: local
devices: {count: 2}
contacts: sequence
runtime: {device: cpu, dtype: float64, kernels: library}
)";

/// A model and its size, and the examples in a batch.
using Job = std::tuple<std::string, int, int>;
using TunedStep = testing::TestWithParam<Job>;

TEST_P(TunedStep, EqualsAutogradOnEveryInstructionSet) {
  const auto& [model, size, examples] = GetParam();
  Assignments assignments{
      "model=" + (model.starts_with('[') ? text("{{name: layers, layers: {}}}", model) : model),
      text("data.partition.examples={}", examples)};
  if (model == "cnn" || model == "lenet" || model.find("conv") != std::string::npos)
    assignments.insert(
        assignments.end(),
        {"data.features=[2, 17, 18]", "data.augment={crop: 2, flip: true}", "data.normalize=true"});
  const auto gradient_by = [&](const Assignments& runtime) {
    Assignments all = assignments;
    all.insert(all.end(), runtime.begin(), runtime.end());
    Bench bench(kConfig, all);
    return read_numbers(gradient(bench.initial(size), bench.examples(0), {}, {0.1, true}));
  };
  const std::vector<double> autograd = gradient_by({});
  on_every_instruction_set([&] {
    EXPECT_LT(largest_difference(gradient_by({"runtime.kernels=tuned"}), autograd), 1e-14);
    EXPECT_LT(largest_difference(gradient_by({"runtime.kernels=tuned", "runtime.dtype=float32"}),
                                 autograd),
              1e-5);
  });
}

const std::string kNormed =
    "[{conv: 3, padding: 1}, batch_norm, relu, max_pool, {conv: 5}, max_pool, relu, batch_norm]";
const std::string kDropped =
    "[dropout, {conv: 4}, relu, {max_pool: 3}, {dropout: 0.2}, {conv: 7, kernel: 2}, dropout, "
    "{dense: 9}, tanh]";
const std::string kNormedRows =
    "[batch_norm, {dense: 20}, batch_norm, relu, dropout, {dense: 5}, tanh]";

INSTANTIATE_TEST_SUITE_P(
    , TunedStep,
    testing::Values(
        Job{"logistic", 1, 1}, Job{"logistic", 1, 150}, Job{"[{dense: 3000}, dropout]", 1, 150},
        Job{"2nn", 1, 7}, Job{"2nn", 3, 121}, Job{"2nn", 7, 133}, Job{"2nn", 7, 1},
        Job{"2nn", 10, 10}, Job{"lenet", 1, 37}, Job{"cnn", 2, 5},
        Job{"[{conv: 16}, {conv: 17, padding: 2}, dropout, {conv: 16, padding: 1}, batch_norm]", 1,
            19},
        Job{kNormed, 1, 1}, Job{kNormed, 1, 19}, Job{kNormed, 1, 32}, Job{kDropped, 1, 10},
        Job{kDropped, 1, 35}, Job{kNormedRows, 1, 1}, Job{kNormedRows, 1, 130},
        Job{"[{conv: 3}, relu, average_pool, relu]", 1, 3},
        Job{"[{conv: 3}, batch_norm, average_pool, batch_norm]", 1, 21}));

template <class T>
void expect_pixel_layer_equals_dense(const CpuKernels<T>& kernels, std::int64_t rows,
                                     std::int64_t outputs, std::int64_t pixels) {
  SCOPED_TRACE(text("{}: {} rows, {} outputs, {} pixels", kernels.name, rows, outputs, pixels));
  Random random(outputs);
  const auto drawn = [&](std::int64_t count) {
    std::vector<T> numbers(count);
    for (T& number : numbers) number = static_cast<T>(random.uniform(-1, 1));
    return numbers;
  };
  std::vector<std::uint8_t> bytes(rows * pixels);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random.below(256));
  std::vector<const std::uint8_t*> images(rows);
  for (std::int64_t row = 0; row < rows; ++row) images[row] = &bytes[row * pixels];
  std::vector<T> scaled(bytes.size());
  kernels.scale_pixels(bytes.data(), rows * pixels, scaled.data());
  const std::vector<T> weight = drawn(outputs * pixels);
  const std::vector<T> bias = drawn(outputs);
  const std::vector<T> error = drawn(rows * outputs);

  std::vector<double> wanted(error.size());
  std::vector<T> given(error.size());
  for (std::int64_t i = 0; i < rows * outputs; ++i)
    wanted[i] =
        std::inner_product(&scaled[i / outputs * pixels], &scaled[i / outputs * pixels] + pixels,
                           &weight[i % outputs * pixels], double{bias[i % outputs]});
  const auto expect_agreement = [&] {
    EXPECT_LE(largest_difference({given.begin(), given.end()}, wanted),
              static_cast<double>(pixels) * std::numeric_limits<T>::epsilon());
  };
  kernels.pixel_forward({rows, outputs, pixels, images.data(), weight.data()}, bias.data(),
                        given.data());
  expect_agreement();
  for (const T beta : {T{0}, T{1}, T{0.75}}) {
    given = weight;
    wanted.resize(weight.size());
    for (std::int64_t i = 0; i < outputs * pixels; ++i) {
      wanted[i] = beta * weight[i];
      for (std::int64_t row = 0; row < rows; ++row)
        wanted[i] -=
            0.25 * error[(row * outputs) + (i / pixels)] * scaled[(row * pixels) + (i % pixels)];
    }
    kernels.pixel_backward({rows, outputs, pixels, images.data(), given.data()}, error.data(),
                           -0.25, beta, given.data());
    expect_agreement();
  }
}

TEST(TunedKernels, ALayerThatReadsPixelsGivesTheNumbersOfADenseOne) {
  const auto compare = [](auto... shape) {
    for (const auto& kernels : supported_kernels<float>())
      expect_pixel_layer_equals_dense(kernels, shape...);
    for (const auto& kernels : supported_kernels<double>())
      expect_pixel_layer_equals_dense(kernels, shape...);
  };
  compare(20, 10, 784);
  for (std::int64_t outputs = 1; outputs <= kMostPixelOutputs; ++outputs)
    compare(1 + (outputs * 3 % 7), outputs, kPixelMultiple * (1 + (outputs % 5)));
}

TEST(TunedKernels, TrainAndScoreAsTheLibraryDoes) {
  Experiment experiment(kConfig);
  for (const char* train : {"train={batch_size: 4, lr: 0.1}", "train={optimizer: adam, l2: 0.1}"}) {
    const Assignments library{train, "strategy={name: gossip, exchanges: 9}"};
    Assignments tuned = library;
    tuned.emplace_back("runtime.kernels=tuned");
    EXPECT_LT(largest_difference(experiment.trained("0", tuned), experiment.trained("0", library)),
              1e-12);
    for (const char* score : {"accuracy", "loss", "f1"}) {
      EXPECT_NEAR(experiment.run(tuned).total(score), experiment.run(library).total(score), 1e-12);
    }
  }
}

TEST(TunedKernels, FusedUpdatesEqualTheLibrarys) {
  Experiment experiment(kConfig);
  experiment.is_profiled = true;
  const Assignments federated{"contacts=star", "stop.rounds=2", "network.precision=float64",
                              "data.features=[2, 6, 7]"};
  for (const Assignments& changes : std::vector<Assignments>{
           {"strategy=fedprox", "train={batch_size: 4, momentum: 0.9, l2: 0.1}"},
           {"strategy=fedprox", "train={batch_size: 4, optimizer: adamw, clip_norm: 0.1}"},
           {"strategy=scaffold", "train={batch_size: 4}",
            "model={name: layers, layers: [{conv: 2}, batch_norm, relu]}"},
           {"strategy=fedavg",
            "train={batch_size: 4, momentum: 0.5, optimizer: {name: sgd, nesterov: true}}"},
           {"strategy=fedavg", "train={batch_size: 4}",
            "model={name: layers, layers: [{conv: 4}, {group_norm: 2}, {conv: 3, stride: 2}, "
            "batch_norm, {dense: 5}, dropout], freeze: [5.weight]}"}}) {
    Assignments library = federated;
    library.insert(library.end(), changes.begin(), changes.end());
    Assignments tuned = library;
    tuned.emplace_back("runtime.kernels=tuned");
    EXPECT_LT(largest_difference(experiment.trained("server", tuned),
                                 experiment.trained("server", library)),
              1e-12)
        << joined(changes);
    const Results results = experiment.run(tuned);
    EXPECT_EQ(results.profiled("tuned_flops"), results.profiled("flops"));
  }
}

TEST(TunedKernels, SixteenBitWeightsAreRoundedAfterEveryStep) {
  Experiment experiment(kConfig);
  const auto trained = [&](const char* dtype, const char* train) {
    return experiment.trained(
        "server", {"strategy=fedavg", "devices.count=1", "contacts=star", "stop.rounds=1",
                   "runtime.kernels=tuned", "model=logistic", dtype, train});
  };
  // Each of these steps is too small to move most weights, though together they would.
  for (const char* dtype : {"runtime.dtype=bfloat16", "runtime.dtype=float16"}) {
    const std::vector<double> start = trained(dtype, "train={lr: 0}");
    const auto share_moved = [&](const std::vector<double>& weights) {
      return std::inner_product(start.begin(), start.end(), weights.begin(), 0.0, std::plus(),
                                std::not_equal_to()) /
             static_cast<double>(start.size());
    };
    EXPECT_LT(share_moved(trained(dtype, "train={lr: 1e-5, epochs: 3000}")), 0.2);
    EXPECT_LT(share_moved(trained(dtype, "train={lr: 1e-5, epochs: 3000, momentum: 0.01}")), 0.2);
    EXPECT_LT(share_moved(trained(dtype, "train={lr: 1e-6, epochs: 3000, optimizer: adadelta}")),
              0.2);
    const std::vector<double> stepped = trained(dtype, "train={lr: 0.03}");
    EXPECT_GT(share_moved(stepped), 0.7);
    EXPECT_LT(largest_difference(stepped, trained("runtime.dtype=float32", "train={lr: 0.03}")),
              2e-3);
  }
}

TEST(TunedKernels, SumsInBfloat16AreTheLibrarys) {
  const auto sum = [](const char* kernels) {
    Bench bench(kConfig, {"runtime.dtype=bfloat16", kernels});
    const Weights start = bench.initial(2);
    return read_numbers(combine({{0.25, start}, {-2, combine({{0.3, start}})}}));
  };
  EXPECT_EQ(sum("runtime.kernels=tuned"), sum("runtime.kernels=library"));
}

TEST(TunedKernels, AggregateAndProtectAsTheLibraryDoes) {
  Experiment experiment(kConfig);
  for (const char* change : {"strategy={name: fedavg, aggregator: median}",
                             "strategy={name: fedavg, aggregator: trimmed-mean}",
                             "strategy={name: fedavg, aggregator: krum}",
                             "strategy={name: fedavg, secure_aggregation: {neighbours: 4}}",
                             "privacy={level: example, clip: 0.5, noise: 1}",
                             "privacy={level: client, clip: 0.01, noise: 1}"}) {
    const Assignments library{"contacts=star", "strategy=fedavg",           "devices.count=11",
                              "stop.rounds=2", "network.precision=float64", change};
    Assignments tuned = library;
    tuned.emplace_back("runtime.kernels=tuned");
    const std::vector<double> wanted = experiment.trained("server", library);
    on_every_instruction_set([&] {
      EXPECT_LT(largest_difference(experiment.trained("server", tuned), wanted), 1e-12) << change;
    });
  }
}

TEST(TunedKernels, RobustStatisticsFindOneNumberThatIsNotFinite) {
  constexpr Index kRows = 7;
  constexpr Index kColumns = 1001;
  const auto expect_found = [](float bad, Index row, Index column) {
    std::vector<float> numbers(kRows * kColumns, 3e38F);
    std::vector<const float*> rows;
    for (Index each = 0; each < kRows; ++each) rows.push_back(&numbers[each * kColumns]);
    std::vector<float> means(kColumns);
    EXPECT_TRUE(trimmed_means<float>(rows, kColumns, 3, means.data()));
    numbers[(row * kColumns) + column] = bad;
    EXPECT_FALSE(trimmed_means<float>(rows, kColumns, 3, means.data()));
    const std::vector<double> distances = squared_distances<float>(rows, kColumns);
    for (Index each = 0; each < kRows; ++each)
      EXPECT_EQ(std::isnan(distances[each * (kRows + 1)]), each == row);
  };
  on_every_instruction_set([&] {
    expect_found(NAN, 0, 0);
    expect_found(INFINITY, kRows - 1, kColumns - 1);
    expect_found(-INFINITY, 3, 500);
  });
}

/// By way of a message's bytes, if the bench packs messages.
Weights sent(const Weights& numbers, const Encoding& encoding, RandomKey key = 0) {
  if (!numbers.space->pack_messages) return transmit(numbers, encoding, key);
  const Message message{
      .kind = kind_named("update"),
      .parts = {{.numbers = numbers, .encoding = encoding, .key = key, .is_change = true}}};
  return PackedMessage(message, *numbers.space).unpack().part();
}

TEST(FastPath, EqualsDecodingWhatWasEncoded) {
  std::vector encodings{Encoding::floating(16), Encoding::floating(32), Encoding::floating(64),
                        Encoding{Codec::kBfloat16, 16}, Encoding{Codec::kUniform, 3, 0, true}};
  for (int bits = 1; bits <= 32; ++bits) {
    encodings.insert(encodings.end(), {Encoding::uniform(bits, 32), Encoding::uniform(bits, 64)});
  }
  for (const char* dtype : {"runtime.dtype=float32", "runtime.dtype=float64"}) {
    for (const char* kernels : {"runtime.kernels=tuned", "runtime.kernels=library"}) {
      Bench fast(kConfig, {dtype, kernels});
      Bench packed(kConfig, {dtype, kernels, "runtime.pack_messages=true"});
      for (const Encoding& encoding : encodings) {
        for (const double scale : {1.0, 0.0, 1e-6}) {
          const auto received = [&](Bench& bench) {  // Dead units give exact zeros, which are ties.
            const Weights numbers = gradient(bench.initial(2), bench.examples(0), {}, {0});
            return read_numbers(sent(combine({{scale, numbers}}), encoding));
          };
          ASSERT_EQ(largest_difference(received(fast), received(packed)), 0)
              << dtype << ' ' << kernels << ' ' << name_of(encoding.codec) << ' ' << encoding.bits;
        }
      }
    }
  }
}

TEST(FastPath, OfEveryOtherCodecEqualsDecodingWhatWasEncoded) {
  // The model has 1,390 numbers. Its dead units give runs of zeros, and rounding gives ties.
  const std::vector<Encoding> encodings{
      {Codec::kSign, 1},          {Codec::kQsgd, 2, 512},     {Codec::kQsgd, 8, 7},
      {Codec::kQsgd, 32, 1},      {Codec::kQsgd, 4, 9999},    {Codec::kTopK, 16, 1},
      {Codec::kTopK, 32, 100},    {Codec::kTopK, 64, 1390},   {Codec::kRandomK, 16, 1},
      {Codec::kRandomK, 64, 700}, {Codec::kRandomK, 32, 1390}};
  for (const char* dtype : {"runtime.dtype=float32", "runtime.dtype=float64"}) {
    Bench on_tensors(kConfig, {dtype, "runtime.batch=true"});
    Bench tuned(kConfig, {dtype, "runtime.kernels=tuned"});
    Bench tuned_and_encoded(kConfig,
                            {dtype, "runtime.kernels=tuned", "runtime.pack_messages=true"});
    Bench encoded(kConfig, {dtype, "runtime.batch=true", "runtime.pack_messages=true"});
    for (const Encoding& encoding : encodings) {
      for (const int kind : {0, 1, 2}) {
        const auto received = [&](Bench& bench) {
          Weights numbers = gradient(bench.initial(1), bench.examples(0), {}, {0});
          if (kind == 1) numbers = transmit(numbers, Encoding::uniform(3, 32));
          if (kind == 2) numbers = 0 * numbers;
          return read_numbers(sent(numbers, encoding, 0xfedcba9876543210));
        };
        SCOPED_TRACE(text("{} {} {} {}", dtype, name_of(encoding.codec), encoding.detail, kind));
        ASSERT_EQ(largest_difference(received(on_tensors), received(encoded)), 0);
        on_every_instruction_set([&] {
          EXPECT_EQ(largest_difference(received(tuned), received(tuned_and_encoded)), 0);
        });
      }
    }
  }
}

}  // namespace
}  // namespace starling::kernels_test
