#include "experiments/views/run_view.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>

#include "experiments/views/partial_file.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Viewers parse times as doubles. With fractions, spans that only touch could come to overlap.
std::int64_t trace_microseconds(Time time) { return time / kMicrosecond; }

std::string trace_string(std::string_view words) {
  return nlohmann::json(words).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Perfetto keeps process 0 for a kernel's idle task. The whole run is process 1.
int trace_process(DeviceId id) { return id - kNobody + 1; }

/// Events, one a line, each of which follows the event that names its process.
class TraceEvents {
 public:
  TraceEvents(const WorldPlan& world, std::string path) : file(std::move(path)), world_(&world) {}

  /// `members` are those of the event's JSON object, but for the process.
  void add(DeviceId id, const std::string& members) {
    if (named_.insert(id).second) {
      std::string name = "run";
      if (id != kNobody) name = (world_->is_server(id) ? "" : "device ") + world_->node_name(id);
      write(id, text(R"("ph":"M","name":"process_name","args":{{"name":"{}"}})", name));
    }
    write(id, members);
  }

  PartialFile file;

 private:
  void write(DeviceId id, const std::string& members) {
    file.write(text(",{{\"pid\":{},{}}}\n", trace_process(id), members));
  }

  const WorldPlan* world_;
  std::unordered_set<DeviceId> named_;
};

class TimelineView final : public RunView {
 public:
  TimelineView(const Plan& plan, OutputFolder& folder)
      : plan_(&plan),
        spans_(plan.world, folder.claim("timeline.json")),
        counters_(plan.world, folder.claim("timeline-counters")),
        last_thread_(trace_process(plan.world.nodes())) {
    spans_.file.write(R"({"traceEvents":[)"
                      R"({"pid":1,"ph":"M","name":"process_sort_index","args":{"sort_index":-1}})"
                      "\n");
  }

  void on_computation(const Computation& computation) override {
    if (computation.end > computation.start)
      add_span(computation.device, kComputing, computation.start, computation.end, "compute", "");
  }

  void on_transfer(const Transfer& transfer) override {
    const WorldPlan& world = plan_->world;
    const char* outcome = "delivered";
    if (transfer.outcome != Outcome::kDelivered)
      outcome = transfer.outcome == Outcome::kLost ? "lost" : "cut";
    std::string name(name_of(transfer.packet.kind));
    if (transfer.outcome != Outcome::kDelivered) name += text(" ({})", outcome);
    const std::string details =
        text(R"("from":"{}","to":"{}","bytes":{},"length":{},"outcome":"{}")",
             world.node_name(transfer.from),
             transfer.to == kNobody ? "all" : world.node_name(transfer.to), transfer.bytes_on_air,
             transfer.packet.bytes, outcome);
    add_span(transfer.from, kSending, transfer.start, transfer.end, name, details);
    if (transfer.to != kNobody)
      add_span(transfer.to, kReceiving, transfer.start, transfer.end, name, details);
    for (const DeviceId listener : transfer.heard_by)
      add_span(listener, kReceiving, transfer.start, transfer.end, name, details);
  }

  void on_contact(const ContactRecord& contact) override {
    if (contact.peer == kNobody) return;
    add_span(contact.device, kContacts, contact.start, contact.end, contact.outcome,
             text(R"("peer":"{}","reason":{},"steps":{},"bytes_sent":{})",
                  plan_->world.node_name(contact.peer), trace_string(contact.reason), contact.steps,
                  contact.bytes_sent));
  }

  void on_evaluation(const Evaluation& evaluation) override {
    const TaskMetrics& metrics = plan_->evaluation.metrics;
    const auto count = [&](DeviceId id, const std::string& name, std::optional<double> value) {
      if (!value || !std::isfinite(*value)) return;
      counters_.add(id,
                    text(R"("ph":"C","name":{},"ts":{},"args":{{"value":{}}})", trace_string(name),
                         trace_microseconds(evaluation.totals.time), *value));
    };
    for (const auto& [column, score] : scores_of(evaluation, metrics))
      count(kNobody, column, score);
    count(kNobody, "bytes_sent", static_cast<double>(evaluation.totals.traffic.bytes_sent));
    for (const DeviceRecord& device : evaluation.devices)
      count(device.id, metrics.main, main_score_of(device, metrics));
  }

  void commit(const RunResult& result) override {
    if (result.status != Status::kOk) drop_spans_after(result.totals);
    std::ifstream counters = counters_.file.read_back();
    for (std::string line; std::getline(counters, line);) spans_.file.write(line + '\n');
    spans_.file.write("]}\n");
    spans_.file.commit();
  }

 private:
  enum Activity : std::uint8_t { kComputing, kSending, kReceiving, kContacts };
  static constexpr std::array kActivityNames{"computing", "sending", "receiving", "contacts"};

  /// The threads that show one activity of one device, by the end of the last span of each.
  using Threads = std::multimap<std::int64_t, std::int64_t>;

  /// Spans of one thread may not overlap, so a span goes to the thread that became free last before
  /// it, or else to a new one.
  std::int64_t free_thread(DeviceId id, Activity activity, std::int64_t start, std::int64_t end) {
    Threads& threads = threads_[id][activity];
    std::int64_t thread = 0;
    if (const auto busy = threads.upper_bound(start); busy != threads.begin()) {
      thread = threads.extract(std::prev(busy)).mapped();
    } else {
      thread = ++last_thread_;
      spans_.add(id, text(R"("tid":{},"ph":"M","name":"thread_name","args":{{"name":"{}"}})",
                          thread, kActivityNames[activity]));
    }
    threads.emplace(end, thread);
    return thread;
  }

  void add_span(DeviceId id, Activity activity, Time from, Time until, std::string_view name,
                const std::string& details) {
    const std::int64_t start = trace_microseconds(from);
    const std::int64_t end = trace_microseconds(until);
    const std::int64_t thread = free_thread(id, activity, start, end);
    spans_.add(
        id, text(R"("tid":{},"ph":"X","cat":"{}","name":{},"ts":{},"dur":{},"args":{{{}}})", thread,
                 kActivityNames[activity], trace_string(name), start, end - start, details));
  }

  /// How far a run was played past its failure depends on the threads, so that part must go.
  void drop_spans_after(const Totals& failure) {
    std::ifstream written = spans_.file.read_back();
    std::string line;
    std::getline(written, line);
    std::streamoff kept = written.tellg();
    std::int64_t messages = 0;
    std::int64_t sides = 0;
    while (std::getline(written, line)) {
      const auto event = nlohmann::json::parse(line.substr(1));
      if (event.at("ph") != "X") continue;
      if (event.at("cat") == kActivityNames[kSending] && ++messages > failure.traffic.messages)
        break;
      // A contact is written once its two sides are done, which may be long before it ends.
      const auto end = event.at("ts").get<std::int64_t>() + event.at("dur").get<std::int64_t>();
      if (event.at("cat") == kActivityNames[kContacts] ? ++sides > failure.contact_records
                                                       : end > trace_microseconds(failure.time))
        break;
      kept = written.tellg();
    }
    spans_.file.keep_bytes(kept);
  }

  const Plan* plan_;
  TraceEvents spans_;
  /// Scores arrive whenever they have been computed. They wait in a file of their own until the
  /// end, so that the order of events is the same in every run.
  TraceEvents counters_;
  std::unordered_map<DeviceId, std::array<Threads, kActivityNames.size()>> threads_;
  std::int64_t last_thread_;  ///< No thread shares its number with another, or with a process.
};

}  // namespace

std::unique_ptr<RunView> make_timeline_view(const Plan& plan, OutputFolder& folder) {
  return std::make_unique<TimelineView>(plan, folder);
}

}  // namespace starling
