#include <algorithm>
#include <numeric>
#include <unordered_map>
#include "sim/base/log.h"
#include "sim/contacts/contacts.h"
#include "sim/contacts/mobility/recordings/position_files.h"
#include "sim/contacts/mobility/recordings/recording.h"
#include "sim/contacts/mobility/waypoints.h"
#include "sim/contacts/traces/trace_table.h"
#include "sim/contacts/work_limits.h"
#include "sim/io/byte_stream.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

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

/// Rows in order of start, with the options that all formats share applied.
class Timetable {
 public:
  /// `length` is the least that one play of it lasts. A row that never ends does not add to that.
  Timetable(const Settings& settings, std::vector<Encounter> rows, Time origin, Time length)
      : rows_(std::move(rows)), length_(length), plays_(settings.integer("repeat")) {
    std::ranges::stable_sort(rows_, {}, &Encounter::start);
    const Time shortest = settings.time("min_duration");
    for (Encounter& row : rows_) {
      if (row.end > later(std::max<Time>(origin, 0), kLongestTime) + std::min<Time>(origin, 0))
        settings.fail("path", "spans more than the limit of 100 years");
      row.start -= origin;
      row.end = std::max(row.end - origin, row.start + shortest);
      if (row.end < kLongestTime) length_ = std::max(length_, row.end);
    }
    if (settings.flag("merge")) merge_overlaps(rows_);
    if (repeated(length_, plays_) > kLongestTime)
      settings.fail("repeat", "makes the trace longer than the limit of 100 years");
    const auto empty =
        std::ranges::count_if(rows_, [](const Encounter& row) { return row.start == row.end; });
    if (empty > 0 && empty == std::ssize(rows_)) {
      settings.fail("path",
                    "has only contacts of no length, which carry nothing; give them one, as with "
                    "'min_duration: 20s'");
    }
    if (empty > 0) {
      log_warning(
          text("{}: {} contacts have no length. They are counted, but carry nothing unless "
               "contacts.min_duration is set",
               settings.text("path"), empty));
    }
  }

  /// How many contacts start by `stop`, to within one play.
  double contacts_until(Time stop) const {
    const std::int64_t plays = length_ == 0 ? plays_ : std::min(plays_ - 1, stop / length_) + 1;
    return static_cast<double>(plays) * static_cast<double>(rows_.size());
  }

  /// When each of the file's devices has its first contact.
  std::vector<Time> first_contacts(int devices) const {
    std::vector<Time> first(devices, kNever);
    for (const Encounter& row : rows_) {
      for (const DeviceId side : {row.a, row.b}) first[side] = std::min(first[side], row.start);
    }
    return first;
  }

  /// The time within its play. The last play goes on for ever.
  Time within_play(Time time) const {
    return length_ == 0 ? time : time - (length_ * std::min(time / length_, plays_ - 1));
  }

  static ContactSchedule play(const std::shared_ptr<const Timetable>& table,
                              std::vector<DeviceId> ids) {
    const std::int64_t rows = std::ssize(table->rows_);
    const auto next = [table, rows, ids = std::move(ids),
                       index = std::int64_t{0}]() mutable -> std::optional<Encounter> {
      if (index == rows * table->plays_) return std::nullopt;
      const Time shift = table->length_ * (index / rows);
      const Encounter& row = table->rows_[index++ % rows];
      return Encounter{ids[row.a], ids[row.b], row.start + shift, row.end + shift};
    };
    return {.next = next, .end = table->length_ * table->plays_, .count = rows * table->plays_};
  }

 private:
  std::vector<Encounter> rows_;
  Time length_;
  std::int64_t plays_;
};

class Trace final : public ContactPlan {
 public:
  explicit Trace(Settings settings) : settings_(std::move(settings)) {
    const bool has_fixes = is_format({"sumo", "positions"});
    const bool has_waypoints = has_fixes || is_format({"bonnmotion", "ns2"});
    refuse_unless(has_waypoints, "range");
    refuse_unless(is_format({"sightings"}), "interval");
    for (const char* key : {"columns", "date_order"})
      refuse_unless(is_format({"csv", "haggle", "sightings", "positions"}), key);
    for (const char* key : {"files", "layout"}) refuse_unless(is_format({"positions"}), key);
    for (const char* key : {"max_gap", "max_speed", "coordinates"}) refuse_unless(has_fixes, key);
    refuse_unless(!is_format({"sumo"}), "encoding");  // XML states its own.
    if (!settings_.is("time_unit", "s"))
      refuse_unless(!is_format({"bonnmotion", "ns2", "sumo"}), "time_unit");
    if (settings_.flag("exact_names")) refuse_unless(has_fixes || !has_waypoints, "exact_names");
    if (has_waypoints && !settings_.flag("merge") && settings_.time("min_duration") == 0 &&
        settings_.integer("repeat") == 1)
      settings_.fail("merge", "has no effect, since a pair's contacts in movement never overlap");
    if (has_fixes) {
      read_fixes();
    } else if (has_waypoints) {
      read_waypoints();
    } else {
      read_rows();
    }
  }

  std::optional<int> devices() const override { return static_cast<int>(present_.size()); }
  std::map<std::string, std::string> inputs() const override {
    return {{settings_.text("path"), hash_}};
  }
  std::map<std::string, DeviceId> ids(int devices) const override {
    if (is_format({"bonnmotion"})) return {};  // It has a line for each device, and no names.
    return names_.by_name(device_ids(devices));
  }
  std::optional<Time> origin() const override { return origin_; }
  std::optional<double> range() const override {
    if (movements_.empty()) return std::nullopt;
    return settings_.has("range") ? settings_.number("range") : 50;
  }

  ContactSchedule open(const ContactContext& context) const override {
    std::vector<DeviceId> ids = device_ids(context.devices);
    const std::shared_ptr<const Timetable> table = table_ ? table_ : follow_waypoints(context.stop);
    limit_events(settings_, "repeat", "contacts", table->contacts_until(context.stop),
                 context.devices);
    ContactSchedule schedule = Timetable::play(table, ids);
    if (!movements_.empty()) schedule.track_of = tracks(table, ids, context.devices);
    schedule.first_appearance = appearances(ids, context.devices);
    return schedule;
  }

 private:
  std::function<Time(DeviceId)> appearances(const std::vector<DeviceId>& ids, int devices) const {
    std::vector<Time> in_file;
    if (table_) in_file = table_->first_contacts(names_.size());
    for (const std::vector<Waypoint>& path : movements_) in_file.push_back(first_presence(path));
    std::vector<Time> times(devices, kNever);
    for (const int index : present_) times[ids[index]] = in_file[index];
    return [times = std::move(times)](DeviceId device) {
      return device < std::ssize(times) ? times[device] : kNever;
    };
  }

  std::function<Track(DeviceId)> tracks(const std::shared_ptr<const Timetable>& table,
                                        const std::vector<DeviceId>& ids, int devices) const {
    std::vector<const std::vector<Waypoint>*> paths(devices);
    for (const int index : present_) paths[ids[index]] = &movements_[index];
    return [table, paths = std::move(paths)](DeviceId device) -> Track {
      // A server comes after the devices, and has no place.
      return [table, path = device < std::ssize(paths) ? paths[device] : nullptr](Time time) {
        return path == nullptr ? std::nullopt : place_at(*path, table->within_play(time));
      };
    };
  }

  std::shared_ptr<const Timetable> follow_waypoints(Time stop) const {
    const Time last = last_waypoint(movements_);
    const bool repeats = settings_.integer("repeat") > 1;
    if (last == 0 && repeats) settings_.fail("repeat", "has no effect, since nothing moves");
    if (last == 0 && stop == kNever)
      settings_.fail("path",
                     "has nothing that moves, so it gives the run no length; set stop.time");
    // A contact that is lengthened may merge with one that starts after the stop.
    const bool needs_all = repeats || settings_.time("min_duration") > 0;
    try {
      std::vector<Encounter> rows = scan(*range(), needs_all ? last : std::min(stop, last));
      if (repeats) {
        std::erase_if(rows, [last](const Encounter& row) { return row.start >= last; });
        for (Encounter& row : rows) row.end = std::min(row.end, last);
      }
      return std::make_shared<Timetable>(settings_, std::move(rows), 0, last);
    } catch (const TooManyLinks& error) {
      settings_.fail("range", text("is too wide for {}: {}", settings_.text("path"), error.what()));
    }
  }

  std::vector<Encounter> scan(double range, Time last_start) const {
    if (is_format({"sumo", "positions"}))
      return encounters_of_stints(movements_, range, last_start);
    const Proximity::Limits limits = limits_of(movements_, range, last_start);
    const std::int64_t scans = (last_start / limits.window()) + std::ssize(limits.jumps);
    limit_events(settings_, "path", "moves at its top speed",
                 static_cast<double>(scans) * names_.size(), names_.size());
    return encounters_within(movements_, range, last_start);
  }

  bool is_format(std::initializer_list<std::string_view> formats) const {
    return std::ranges::count(formats, settings_.text("format")) > 0;
  }

  void refuse_unless(bool applies, const char* key) const {
    if (!applies && settings_.has(key))
      settings_.fail(key, "does not apply to the format " + settings_.text("format"));
  }

  void read_waypoints() {
    const InputFile file(settings_, "path");
    hash_ = file.sha256;
    const auto add = [this](std::int64_t id, std::vector<Waypoint>& path) {
      if (settings_.has("max_id") && id > settings_.integer("max_id")) return;
      present_.push_back(names_.index_of(std::to_string(id)));
      movements_.push_back(std::move(path));
    };
    if (settings_.is("format", "ns2")) {
      for (auto& [id, path] : read_ns2_nodes(file.content, file.path)) add(id, path);
    } else {
      for (auto& path : read_bonnmotion(file.content, file.path)) add(names_.size(), path);
    }
    if (movements_.empty()) settings_.fail("max_id", "leaves no devices");
  }

  std::ifstream open_file() const {
    try {
      return open_to_read(settings_.text("path"));
    } catch (const InputError& error) {
      settings_.fail("path", text("is {}", error.what()));
    }
  }

  RawFixes parse_fixes() {
    if (is_format({"sumo"})) {
      const std::string path = settings_.text("path");
      std::ifstream file = open_file();
      return read_sumo(path, [&](const TakePiece& take) {
        hash_ = stream_bytes(file, path, kMostSumoBytes, take);
      });
    }
    return read_position_files(settings_, hash_);
  }

  void read_fixes() {
    RawFixes fixes = parse_fixes();
    doubt_device_names(settings_, fixes.names,
                       [&](int index) { return std::ssize(fixes.devices[index]); });
    if (settings_.has("max_id")) {
      require_integer_ids(fixes.names);
      fixes.drop_devices_above(settings_.integer("max_id"));
      if (fixes.devices.empty()) settings_.fail("max_id", "leaves no devices");
    }
    Recording recording = join_fixes(std::move(fixes), read_fix_rules(settings_));
    names_ = std::move(recording.names);
    movements_ = std::move(recording.movements);
    origin_ = recording.origin;
    present_.resize(movements_.size());
    std::iota(present_.begin(), present_.end(), 0);
  }

  RawTrace parse() {
    IntervalFormat format;
    if (settings_.is("format", "haggle")) format.usual_columns = {"a", "b", "start", "end"};
    if (settings_.is("format", "sightings")) {
      format.usual_columns = {"start", "a", "b"};
      format.sighting_interval =
          settings_.has("interval") ? settings_.time("interval") : 20 * kSecond;
    }
    format = read_interval_format(settings_, format);
    const InputFile file(settings_, "path");
    hash_ = file.sha256;
    return settings_.is("format", "one")
               ? read_connection_events(file.content, file.path, format.time_unit)
               : read_interval_table(file.content, file.path, format);
  }

  void read_rows() {
    RawTrace trace = parse();
    doubt_device_names(settings_, trace);
    names_ = std::move(trace.names);
    if (settings_.has("max_id")) drop_outsiders(trace.rows, settings_.integer("max_id"));
    std::vector<bool> seen(names_.size());
    for (const Encounter& row : trace.rows) seen[row.a] = seen[row.b] = true;
    for (int index = 0; index < names_.size(); ++index) {
      if (seen[index]) present_.push_back(index);
    }
    origin_ = std::ranges::min(trace.rows, {}, &Encounter::start).start;
    table_ = std::make_shared<Timetable>(settings_, std::move(trace.rows), origin_, 0);
  }

  void require_integer_ids(const DeviceNames& names) const {
    for (int index = 0; index < names.size(); ++index) {
      if (!names.number(index))
        settings_.fail("max_id", "needs a trace whose ids are all integers");
    }
  }

  void drop_outsiders(std::vector<Encounter>& rows, std::int64_t max_id) const {
    require_integer_ids(names_);
    std::erase_if(rows, [&](const Encounter& row) {
      return names_.number(row.a) > max_id || names_.number(row.b) > max_id;
    });
    if (rows.empty()) settings_.fail("max_id", "leaves no contacts");
  }

  std::vector<DeviceId> device_ids(int devices) const {
    if (std::ssize(present_) > devices) {
      settings_.fail("path", text("names {} devices, but the config has only {}; raise "
                                  "devices.count, or drop some with contacts.max_id",
                                  present_.size(), devices));
    }
    return names_.assign_ids(present_, devices);
  }

  Settings settings_;
  std::string hash_;
  DeviceNames names_;
  std::vector<int> present_;
  Time origin_ = 0;
  std::shared_ptr<const Timetable> table_;
  Movements movements_;
};

}  // namespace

void add_trace_contacts(ContactRegistry& registry) {
  using enum Type;
  registry.add(
      {.name = "trace",
       .summary = "Contacts or movement from a file. Time 0 is the first contact, position or SUMO "
                  "timestep; BonnMotion and ns-2 files keep their own times.",
       .parameters =
           Schema{{"path", kPath, kRequired,
                   "The trace file, plain or gzipped. For positions it may be a folder of them."},
                  {"format", kChoice, "csv", "The file's layout; see docs/contacts.md.", kNoRange,
                   one_of("csv", "one", "haggle", "sightings", "bonnmotion", "ns2", "sumo",
                          "positions")}} +
           interval_parameters() +
           Schema{{"columns", kStructure, kUnset,
                   "For a file without a header: a list from a, b, start, end, duration and skip. "
                   "For positions it is a list from device, date, time, x, y, z, latitude, "
                   "longitude, latitude-longitude, longitude-latitude and skip."},
                  {"files", kText, kUnset,
                   "For a folder: a pattern for the names of the files to read, such as '*.plt'."},
                  positions_layout_parameter(),
                  {"interval", kTime, kUnset,
                   "For sightings: how long before its time each one began; 20s if not given."},
                  {"range", kDistance, kUnset,
                   "For movement: devices this close are in contact; 50m if not given.",
                   from_to(0.01, 1e8)},
                  {"min_duration", kTime, "0", "Shorter contacts are lengthened to this."},
                  {"max_id", kInteger, kUnset, "Drops the contacts of devices with higher ids."},
                  {"merge", kFlag, "true", "Joins a pair's overlapping or touching contacts."},
                  {"repeat", kInteger, "1", "How many times the trace is played.", kCount}} +
           fix_parameters()},
      [](const Settings& settings) { return std::make_shared<Trace>(settings); });
}

}  // namespace starling
