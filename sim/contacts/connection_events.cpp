#include <algorithm>
#include <cmath>
#include "sim/contacts/interval_table.h"
#include "sim/log.h"
#include "sim/text/strings.h"
#include "sim/text/table_reader.h"

namespace starling {
namespace {

struct ConnectionEvent {
  Time time = 0;
  Edge pair;
  bool up = false;
};

/// In The ONE, "p12" is host 12: the letters only say which group it is in.
std::string host_number(const std::string& name) {
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  const bool has_prefix = digits < name.size() && name.find_first_of("0123456789") == digits;
  return has_prefix ? name.substr(digits) : name;
}

char separator_of_events(std::string_view content, const std::string& source) {
  for (const char separator : kSeparators) {
    TableReader reader(content, source, separator);
    while (reader.next()) {
      if (reader.cells().size() > 1 && lower_case(reader.cells()[1]) == "conn") return separator;
    }
  }
  throw InputError({source}, "it has no line such as '0.0 CONN 1 2 up'");
}

}  // namespace

RawTrace read_connection_events(std::string_view content, const std::string& source,
                                Time time_unit) {
  RawTrace trace;
  std::vector<ConnectionEvent> events;
  Time last = -kLongestTime;
  TableReader reader(content, source, separator_of_events(content, source));
  while (reader.next()) {
    const std::vector<std::string>& cells = reader.cells();
    const bool connects = cells.size() > 1 && lower_case(cells[1]) == "conn";
    const std::optional<long double> amount = reader.number(0);
    if (!amount && !connects && events.empty()) continue;  // A title.
    if (!amount || std::abs(*amount * time_unit) > kLongestTime)
      throw InputError(reader.where(), quote(cells[0]) + " is not a time within 100 years");
    const Time time = std::llround(*amount * time_unit);
    last = std::max(last, time);
    if (!connects && cells.size() > 2) continue;
    const std::string state = cells.size() > 4 ? lower_case(cells[4]) : "";
    if ((state != "up" && state != "down") || cells[2].empty() || cells[3].empty())
      throw InputError(reader.where(),
                       "an event must read 'time CONN a b up' or 'time CONN a b down'");
    const DeviceId a = trace.names.index_of(host_number(cells[2]));
    const DeviceId b = trace.names.index_of(host_number(cells[3]));
    if (a == b) log_warning(source + ": a device meets itself; skipped such events");
    if (a != b) events.push_back({time, {a, b}, state == "up"});
  }

  std::ranges::stable_sort(events, {}, &ConnectionEvent::time);
  // Each direction counts its own ups and downs, so that overlapping sightings lose no time.
  std::map<Edge, std::vector<std::size_t>> open;
  for (const auto& [time, pair, up] : events) {
    if (up) {
      open[pair].push_back(trace.rows.size());
      trace.rows.push_back({pair.first, pair.second, time, last});
      continue;
    }
    std::vector<std::size_t>& rows =
        open[open[pair].empty() ? Edge(pair.second, pair.first) : pair];
    if (rows.empty()) {
      log_warning(source + ": a connection goes down that was not up; skipped such events");
      continue;
    }
    trace.rows[rows.back()].end = time;
    rows.pop_back();
  }
  if (trace.rows.empty()) throw InputError({source}, "it holds no contacts");
  return trace;
}

}  // namespace starling
