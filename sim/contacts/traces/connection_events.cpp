#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <utility>
#include "sim/base/log.h"
#include "sim/contacts/device_names.h"
#include "sim/contacts/traces/trace_table.h"
#include "sim/io/strings.h"
#include "sim/io/tables/headed_table.h"

namespace starling {
namespace {

struct ConnectionEvent {
  Time time = 0;
  Edge pair;
  bool up = false;
};

struct EventLog {
  DeviceNames names;
  std::vector<ConnectionEvent> events;
  Time last = -kLongestTime;  ///< Of events of any type.
};

bool is_connection(const Cells& cells) {
  return cells.size() > 1 && lower_case(cells[1]) == "conn";
}

TableReader open_events(std::string_view content, const std::string& source) {
  const std::optional<TableReader> events = open_table(content, source, [](TableReader ahead) {
    while (ahead.next()) {
      if (is_connection(ahead.cells())) return 1;
    }
    return 0;
  });
  if (!events) throw InputError({source}, "it has no line such as '0.0 CONN 1 2 up'");
  return *events;
}

EventLog read_event_log(TableReader reader, Time time_unit) {
  EventLog log;
  for (bool is_above_events = true; reader.next();) {
    const std::vector<std::string>& cells = reader.cells();
    const bool connects = is_connection(cells);
    const std::optional<long double> amount = reader.number(0);
    if (!amount && !connects && is_above_events) continue;
    if (std::exchange(is_above_events, false)) reader.warn_of_title(reader.where().line);
    if (!amount || std::abs(*amount * time_unit) > kLongestTime)
      throw InputError(reader.where(), quote(cells[0]) + " is not a time within 100 years");
    const Time time = std::llround(*amount * time_unit);
    log.last = std::max(log.last, time);
    const std::string state = cells.size() > 4 ? lower_case(cells[4]) : "";
    const bool has_state = state == "up" || state == "down";
    if (!connects && !has_state && cells.size() > 2) continue;
    if (!connects || !has_state)
      throw InputError(reader.where(),
                       "an event must read 'time CONN a b up' or 'time CONN a b down'");
    const Edge pair{device_in_cell(log.names, cells[2], reader),
                    device_in_cell(log.names, cells[3], reader)};
    log.events.push_back({time, pair, state == "up"});
  }
  return log;
}

/// In The ONE, "p12" is host 12: the letters only say which group it is in. A file that has both
/// "p12" and "c12" was not numbered that way, and keeps its names.
void drop_group_letters(EventLog& log) {
  DeviceNames hosts;
  std::vector<int> host_of;
  std::map<int, std::string> groups;
  for (int index = 0; index < log.names.size(); ++index) {
    const std::string& name = log.names.name(index);
    const std::size_t digits = name.find_last_not_of("0123456789") + 1;
    const bool has_group = digits > 0 && digits < name.size() && !log.names.number(index) &&
                           name.find_first_of("0123456789") == digits;
    host_of.push_back(hosts.index_of(has_group ? name.substr(digits) : name));
    if (!has_group) continue;
    const std::string group = lower_case(name.substr(0, digits));
    if (groups.try_emplace(host_of.back(), group).first->second != group) return;
  }
  for (ConnectionEvent& event : log.events)
    event.pair = {host_of[event.pair.first], host_of[event.pair.second]};
  log.names = std::move(hosts);
}

/// Makes a row of each `up`. The events must be in order of time.
class EventMatcher {
 public:
  EventMatcher(const std::vector<ConnectionEvent>& events, std::string source)
      : source_(std::move(source)) {
    for (const ConnectionEvent& event : events) surplus_[event.pair] += event.up ? 1 : -1;
  }

  void open(const ConnectionEvent& event, Time last) {
    open_[queue_of(event.pair)].push_back(rows_.size());
    without_down_[std::minmax(event.pair.first, event.pair.second)].push_back(rows_.size());
    rows_.push_back({event.pair.first, event.pair.second, event.time, last});
  }

  void close(const ConnectionEvent& event) {
    const auto [a, b] = event.pair;
    // A repeated up may get no down of its own, so the pair's next one ends it for now.
    for (const std::size_t row : std::exchange(without_down_[std::minmax(a, b)], {}))
      rows_[row].end = event.time;
    std::vector<std::size_t>& waiting =
        open_[open_[queue_of({a, b})].empty() ? queue_of({b, a}) : queue_of({a, b})];
    if (waiting.empty()) {
      log_warning(source_ + ": a connection goes down that was not up; skipped such events");
      return;
    }
    rows_[waiting.back()].end = event.time;
    waiting.pop_back();
  }

  std::vector<Encounter> take_rows() { return std::move(rows_); }

 private:
  /// Where each direction has as many downs as ups, the two are sightings that overlap. Otherwise
  /// the order of the names means nothing.
  Edge queue_of(const Edge& pair) {
    if (surplus_[pair] == 0 && surplus_[{pair.second, pair.first}] == 0) return pair;
    return std::minmax(pair.first, pair.second);
  }

  std::string source_;
  boost::unordered_flat_map<Edge, std::int64_t> surplus_;
  boost::unordered_flat_map<Edge, std::vector<std::size_t>> open_;
  boost::unordered_flat_map<Edge, std::vector<std::size_t>> without_down_;
  std::vector<Encounter> rows_;
};

}  // namespace

RawTrace read_connection_events(std::string_view content, const std::string& source,
                                Time time_unit) {
  EventLog log = read_event_log(open_events(content, source), time_unit);
  drop_group_letters(log);
  const auto meets_itself = [](const ConnectionEvent& event) {
    return event.pair.first == event.pair.second;
  };
  if (std::erase_if(log.events, meets_itself) > 0)
    log_warning(source + ": a device meets itself; skipped such events");

  std::ranges::stable_sort(log.events, {}, &ConnectionEvent::time);
  EventMatcher matcher(log.events, source);
  for (const ConnectionEvent& event : log.events) {
    if (event.up) {
      matcher.open(event, log.last);
    } else {
      matcher.close(event);
    }
  }
  RawTrace trace{std::move(log.names), matcher.take_rows()};
  if (trace.rows.empty()) throw InputError({source}, "it holds no contacts");
  return trace;
}

}  // namespace starling
