#include "sim/dataflow/spill/spill_file.h"

#include <boost/intrusive/list.hpp>
#include <mutex>
#include <optional>
#include <utility>

#include "sim/base/memory_limit.h"
#include "sim/dataflow/executor.h"

namespace starling {
namespace {

struct Shelf;

/// A value in memory, in the file, or both. It never changes, so it is written at most once.
struct Shelved final : boost::intrusive::list_base_hook<> {
  Shelved(std::shared_ptr<Shelf> its_shelf, std::any value, std::int64_t its_bytes)
      : shelf(std::move(its_shelf)), data(std::move(value)), bytes(its_bytes) {}
  ~Shelved();
  Shelved(const Shelved&) = delete;
  Shelved& operator=(const Shelved&) = delete;

  std::shared_ptr<Shelf> shelf;
  std::any data;
  std::int64_t bytes;
  std::optional<SpillFile::Extent> extent;
};

/// It outlives the back end if a value does.
struct Shelf {
  explicit Shelf(const std::string& folder) : file(folder) {}

  void add_newest(Shelved& value) {
    in_memory.push_back(value);
    bytes += value.bytes;
  }
  void remove(Shelved& value) {
    if (!value.is_linked()) return;
    in_memory.erase(in_memory.iterator_to(value));
    bytes -= value.bytes;
  }

  std::mutex mutex;
  SpillFile file;
  boost::intrusive::list<Shelved> in_memory;  ///< From the one that was used longest ago.
  std::int64_t bytes = 0;
};

Shelved::~Shelved() {
  const std::scoped_lock lock(shelf->mutex);
  shelf->remove(*this);
  if (extent) shelf->file.release(*extent);
}

using SharedShelved = std::shared_ptr<Shelved>;

class SpillingBackend final : public BackendWrapper, public Batching {
 public:
  SpillingBackend(std::unique_ptr<Backend> inner, const std::string& folder,
                  std::int64_t most_bytes)
      : BackendWrapper(std::move(inner)),
        shelf_(std::make_shared<Shelf>(folder)),
        most_bytes_(most_bytes) {}

  std::vector<std::any> run(OpCall& call) const override {
    call.next = nullptr;  // Its inputs are still on the shelf.
    for (OpCall::Input& input : call.inputs) take_down(input.data);
    std::vector<std::any> outputs = inner_->run(call);
    for (std::any& output : outputs) shelve(output);
    make_room();
    return outputs;
  }

  std::string save(const std::any& value) const override {
    const auto* shelved = std::any_cast<SharedShelved>(&value);
    if (shelved == nullptr) return inner_->save(value);
    const std::scoped_lock lock(shelf_->mutex);
    const Shelved& kept = **shelved;
    return kept.data.has_value() ? inner_->save(kept.data) : shelf_->file.read(*kept.extent);
  }

  std::any load(std::string_view bytes) const override {
    std::any value = inner_->load(bytes);
    shelve(value);
    make_room();
    return value;
  }

  std::int64_t spillable_bytes(const std::any& /*value*/) const override { return 0; }
  Batching* batching() override { return inner_->batching() != nullptr ? this : nullptr; }

 private:
  Kind kind_of(const Op& op) const override { return inner_->batching()->kind_of(op); }

  std::vector<std::vector<std::any>> run_together(std::span<OpCall> calls) override {
    for (OpCall& call : calls)
      call.owner = dynamic_cast<SpillingBackend&>(*call.owner).inner_->batching();
    return inner_->batching()->run_together(calls);
  }
  void fetch(std::any& value) override {
    take_down(value);
    inner_->batching()->fetch(value);
  }
  void park(std::any& value) override {
    inner_->batching()->park(value);
    shelve(value);
  }
  /// Until then, a GPU may still be writing what was parked.
  std::map<std::uint64_t, std::string> settle() override {
    auto diverged = inner_->batching()->settle();
    make_room();
    return diverged;
  }

  void shelve(std::any& value) const {
    const std::int64_t bytes = inner_->spillable_bytes(value);
    if (bytes == 0) return;
    const auto shelved = std::make_shared<Shelved>(shelf_, std::move(value), bytes);
    value = shelved;
    const std::scoped_lock lock(shelf_->mutex);
    shelf_->add_newest(*shelved);
  }

  /// Replaces a shelved value by its data. If nothing else refers to it, it leaves the shelf.
  void take_down(std::any& value) const {
    auto* held = std::any_cast<SharedShelved>(&value);
    if (held == nullptr) return;
    const SharedShelved shelved = *held;
    // Beside other runs, the value may be another back end's.
    Shelf& shelf = *shelved->shelf;
    const std::scoped_lock lock(shelf.mutex);
    if (!shelved->data.has_value()) shelved->data = inner_->load(shelf.file.read(*shelved->extent));
    shelf.remove(*shelved);
    shelf.add_newest(*shelved);
    value = shelved->data;
  }

  /// Its share of the limit rests on an estimate, so it gives up more while memory is tight.
  void make_room() const {
    const std::scoped_lock lock(shelf_->mutex);
    keep_only(most_bytes_);
    while (memory_is_tight() && shelf_->bytes > 0) {
      keep_only(shelf_->bytes / 2);
      give_back_memory();
    }
  }

  void keep_only(std::int64_t bytes) const {
    while (shelf_->bytes > bytes) {
      Shelved& oldest = shelf_->in_memory.front();
      if (!oldest.extent) oldest.extent = shelf_->file.write(inner_->save(oldest.data));
      oldest.data.reset();
      shelf_->remove(oldest);
    }
  }

  std::shared_ptr<Shelf> shelf_;
  std::int64_t most_bytes_;
};

}  // namespace

std::unique_ptr<Backend> make_spilling_backend(std::unique_ptr<Backend> inner,
                                               const std::string& folder, std::int64_t most_bytes) {
  return std::make_unique<SpillingBackend>(std::move(inner), folder, most_bytes);
}

}  // namespace starling
