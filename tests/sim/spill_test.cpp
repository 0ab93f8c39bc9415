#include "sim/dataflow/dataflow.h"
#include "sim/dataflow/spill/spill_file.h"
#include "tests/support/assertions.h"
#include "tests/support/files/scratch.h"
#include "tests/support/mixing_backend.h"

namespace starling::spill_test {
namespace {

TEST(Spilling, KeepsFewValuesInMemoryAndChangesNone) {
  constexpr int kKept = 5;
  constexpr int kDevices = 100;
  for (const int threads : {1, 3}) {
    const Scratch folder;
    auto owned = std::make_unique<MixingBackend>();
    const MixingBackend& mixing = *owned;
    const auto backend = make_spilling_backend(std::move(owned), folder.path("new"),
                                               kKept * MixingBackend::kValueBytes);
    RunControl control;
    const Origin origin;
    const auto executor = make_pool_executor(*backend, control, threads, 1 << 20);
    Dataflow dataflow(executor.get(), origin);
    const auto add = [&](std::uint64_t salt, const std::vector<Value>& inputs) {
      return dataflow.add(kMix, OpArguments::of(Mix{salt}), inputs, {MixingBackend::kValueBytes})
          .front();
    };
    std::vector<Value> models(kDevices, add(1, {}));
    std::vector<std::uint64_t> expected(kDevices, 1);
    Random random(threads);
    for (std::uint64_t step = 0; step < 2000; ++step) {
      const auto a = random.below(kDevices);
      const auto b = random.below(kDevices);
      models[a] = add(step, {models[a], models[b]});
      expected[a] = subkey(subkey(step, static_cast<std::int64_t>(expected[a])),
                           static_cast<std::int64_t>(expected[b]));
    }
    dataflow.wait(models);
    for (int device = 0; device < kDevices; ++device)
      ASSERT_EQ(backend->save(dataflow.read(models[device])), std::to_string(expected[device]));
    // A running op has two inputs and an output besides.
    EXPECT_LE(mixing.most_alive, kKept + (3 * threads));
    EXPECT_TRUE(std::filesystem::is_empty(folder.path("new")));
  }
}

TEST(SpillFile, ReusesThePlaceOfWhatWasReleased) {
  const Scratch folder;
  SpillFile file(folder.path());
  const SpillFile::Extent first = file.write("abc");
  const SpillFile::Extent second = file.write("defg");
  file.release(first);
  EXPECT_EQ(file.write("hi").start, 7);
  EXPECT_EQ(file.write("jkl").start, 0);
  EXPECT_EQ(file.read(first) + file.read(second), "jkldefg");
}

TEST(SpillFile, NamesAFolderThatCannotBeMade) {
  const Scratch folder;
  const std::string path = folder.write("a file", "") + "/spill";
  EXPECT_TRUE(
      throws([&] { const SpillFile file(path); }, {path, "runtime.spill", "Not a directory"}));
}

}  // namespace
}  // namespace starling::spill_test
