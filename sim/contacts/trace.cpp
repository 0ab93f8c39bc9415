#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "sim/contacts/contacts.h"
#include "sim/contacts/interval_table.h"
#include "sim/log.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"
#include "sim/text/units.h"

namespace starling {
namespace {

constexpr std::size_t kMaxTraceBytes = std::size_t{4} << 30U;

IntervalFormat read_format(const Settings& settings) {
  IntervalFormat format;
  format.time_unit = static_cast<Time>(
      parse_quantity("1" + settings.text("time_unit"), Dimension::kTime).value_or(0));
  if (!settings.has("columns")) return format;
  const Parameter role{.type = Type::kChoice,
                       .words = {"a", "b", "start", "end", "duration", "skip"}};
  for (const Node& column : settings.node("columns").items) {
    format.columns.push_back(checked(role, column, settings.path("columns")).text);
  }
  if (!settings.node("columns").is_list() || !are_complete_columns(format.columns)) {
    settings.fail("columns", "must list a, b, start, and end or duration, once each");
  }
  return format;
}

void refuse_pickle(std::string_view bytes, const std::string& path) {
  if (bytes.size() < 2 || bytes[0] != '\x80' || bytes[1] < 2 || bytes[1] > 5) return;
  throw InputError({path},
                   text("this is a Python pickle. Turn it into CSV with: python -c \"import "
                        "pandas; pandas.read_pickle('{}').to_csv('trace.csv')\"",
                        path));
}

/// Joins each pair's overlapping or touching rows, which must be sorted by start.
void merge_overlaps(std::vector<Encounter>& rows) {
  std::unordered_map<std::int64_t, std::size_t> latest_of_pair;
  std::size_t kept = 0;
  for (const Encounter row : rows) {
    const std::int64_t pair =
        (std::int64_t{std::min(row.a, row.b)} * (1LL << 32U)) + std::max(row.a, row.b);
    const auto [latest, is_new] = latest_of_pair.emplace(pair, kept);
    if (!is_new && rows[latest->second].end >= row.start) {
      rows[latest->second].end = std::max(rows[latest->second].end, row.end);
    } else {
      latest->second = kept;
      rows[kept++] = row;
    }
  }
  rows.resize(kept);
}

class Trace final : public ContactPlan {
 public:
  explicit Trace(Settings settings) : settings_(std::move(settings)) {
    read();
    if (settings_.has("max_id")) drop_outsiders(settings_.integer("max_id"));
    std::ranges::stable_sort(rows_, {}, &Encounter::start);
    const Time first = rows_.front().start;
    const Time last = std::ranges::max(rows_, {}, &Encounter::end).end;
    if (last > later(std::max<Time>(first, 0), kLongestTime) + std::min<Time>(first, 0)) {
      settings_.fail("path", "spans more than the limit of 100 years");
    }
    for (Encounter& row : rows_) {
      row.start -= first;
      row.end = std::max(row.end - first, row.start + settings_.time("min_duration"));
      length_ = std::max(length_, row.end);
    }
    if (settings_.flag("merge")) merge_overlaps(rows_);
    if (repeated(length_, settings_.integer("repeat")) > kLongestTime) {
      settings_.fail("repeat", "makes the trace longer than the limit of 100 years");
    }
    warn_of_empty_contacts();
    sort_devices();
  }

  std::optional<int> devices() const override { return static_cast<int>(present_.size()); }

  std::map<std::string, std::string> inputs() const override { return {{path(), hash_}}; }

  ContactSchedule open(const ContactContext& context) const override {
    const std::int64_t count = std::ssize(rows_) * settings_.integer("repeat");
    const auto next = [this, count, ids = device_ids(context.devices),
                       index = std::int64_t{0}]() mutable -> std::optional<Encounter> {
      if (index == count) return std::nullopt;
      const Time shift = length_ * (index / std::ssize(rows_));
      const Encounter& row = rows_[index++ % std::ssize(rows_)];
      return Encounter{ids[row.a], ids[row.b], row.start + shift, row.end + shift};
    };
    return {.next = next, .end = length_ * settings_.integer("repeat"), .count = count};
  }

 private:
  const std::string& path() const { return settings_.text("path"); }

  void read() {
    const IntervalFormat format = read_format(settings_);
    std::string bytes;
    try {
      bytes = read_bytes(path(), kMaxTraceBytes);
    } catch (const InputError& error) {
      settings_.fail("path", text("is {}", error.what()));
    }
    refuse_pickle(bytes, path());
    hash_ = sha256(bytes);
    RawTrace trace = read_interval_table(decode_text(std::move(bytes), path()), path(), format);
    names_ = std::move(trace.names);
    rows_ = std::move(trace.rows);
    for (const std::string& name : names_) numbers_.push_back(parse_integer(name));
  }

  void drop_outsiders(std::int64_t max_id) {
    if (std::ranges::count(numbers_, std::optional<std::int64_t>()) > 0) {
      settings_.fail("max_id", "needs a trace whose ids are all integers");
    }
    std::erase_if(rows_, [&](const Encounter& row) {
      return numbers_[row.a] > max_id || numbers_[row.b] > max_id;
    });
    if (rows_.empty()) settings_.fail("max_id", "leaves no contacts");
  }

  void warn_of_empty_contacts() const {
    const auto empty =
        std::ranges::count_if(rows_, [](const Encounter& row) { return row.start == row.end; });
    if (empty == 0) return;
    log_warning(
        text("{}: {} contacts have no length. They are counted, but carry nothing unless "
             "contacts.min_duration is set",
             path(), empty));
  }

  /// Numbers first, by value; then other names, by their bytes.
  void sort_devices() {
    std::vector<bool> seen(names_.size());
    for (const Encounter& row : rows_) seen[row.a] = seen[row.b] = true;
    for (int index = 0; index < std::ssize(seen); ++index) {
      if (seen[index]) present_.push_back(index);
    }
    std::ranges::sort(present_, {}, [this](int index) {
      return std::tuple(!numbers_[index], numbers_[index], std::string_view(names_[index]));
    });
  }

  std::vector<DeviceId> device_ids(int devices) const {
    if (std::ssize(present_) > devices) {
      settings_.fail("path", text("names {} devices, but the config has only {}; raise "
                                  "devices.count, or drop some with contacts.max_id",
                                  present_.size(), devices));
    }
    const bool keep = std::ranges::all_of(
        present_, [&](int index) { return numbers_[index] >= 0 && numbers_[index] < devices; });
    std::vector<DeviceId> ids(names_.size(), kNobody);
    for (DeviceId rank = 0; rank < std::ssize(present_); ++rank) {
      const int index = present_[rank];
      ids[index] = keep ? static_cast<DeviceId>(numbers_[index].value_or(0)) : rank;
    }
    return ids;
  }

  Settings settings_;
  std::string hash_;
  std::vector<std::string> names_;
  std::vector<std::optional<std::int64_t>> numbers_;
  std::vector<int> present_;
  std::vector<Encounter> rows_;
  Time length_ = 0;
};

}  // namespace

void add_trace_contacts(ContactRegistry& registry) {
  using enum Type;
  registry.add(
      {.name = "trace",
       .summary = "Contacts from a file, one interval a row. The first starts at time 0.",
       .parameters =
           {{"path", kPath, kRequired, "The trace file, plain or gzipped."},
            {"format", kChoice, "csv", "The file's layout.", {}, {"csv"}},
            {"columns", kStructure, kUnset,
             "For a file without a header: a list from a, b, start, end, duration and skip."},
            {"time_unit",
             kChoice,
             "s",
             "The unit of its times, unless its header gives one.",
             {},
             {"ns", "us", "ms", "s", "min", "h", "d"}},
            {"min_duration", kTime, "0", "Shorter contacts are lengthened to this."},
            {"max_id", kInteger, kUnset, "Drops the contacts of devices with higher ids."},
            {"merge", kFlag, "true", "Joins a pair's overlapping or touching contacts."},
            {"repeat", kInteger, "1", "How many times the trace is played.", kCount}}},
      [](const Settings& settings) { return std::make_shared<Trace>(settings); });
}

}  // namespace starling
