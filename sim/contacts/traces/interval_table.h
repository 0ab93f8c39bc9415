#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/contacts/contacts.h"
#include "sim/contacts/device_names.h"
#include "sim/io/timestamp.h"

namespace starling {

/// A trace as its file has it: the rows' devices are indices into `names`.
struct RawTrace {
  DeviceNames names;
  std::vector<Encounter> rows;
};

struct IntervalFormat {
  std::vector<std::string> columns;  ///< Empty: find them in a header.
  Time time_unit = kSecond;
  std::vector<std::string> usual_columns;  ///< If set, these stand in for a missing header.
  std::optional<Time>
      sighting_interval;    ///< If set, a row has one time t, and means [t - this, t].
  bool one_device = false;  ///< Rows are one device's periods; `b` is kNobody.
  DateOrder date_order = DateOrder::kUnknown;
};

/// Reads delimited text with one contact a row. `source` names it in errors.
RawTrace read_interval_table(std::string_view content, const std::string& source,
                             const IntervalFormat& format);

/// Fills in `columns`, `time_unit` and `date_order` from the parameters of those names.
IntervalFormat read_interval_format(const Settings& settings, IntervalFormat format);
Schema interval_parameters();

/// The ONE simulator's "time CONN a b up|down" events.
RawTrace read_connection_events(std::string_view content, const std::string& source,
                                Time time_unit);

}  // namespace starling
