#include "sim/contacts/mobility/recordings/position_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "sim/contacts/device_names.h"
#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/contacts/traces/trace_table.h"
#include "sim/io/strings.h"
#include "sim/io/tables/headed_table.h"
#include "sim/io/tables/table_reader.h"

namespace starling::position_table {
namespace {

enum Role : std::uint8_t {
  kDevice,
  kTime,
  kDate,
  kX,
  kY,
  kZ,
  kLatitude,
  kLongitude,
  kLatitudeFirst,  ///< One cell holds both, as in POINT(41.9 12.5).
  kLongitudeFirst,
  kNorthOrSouth,  ///< Loggers write a letter in place of a sign.
  kEastOrWest,
  kRoles
};

constexpr int kAbsent = -1;

/// Header names without case, spaces or punctuation. A vague one counts only if no column has a
/// plain one, since `id` may number the rows and `time` may lack its date.
struct RoleNames {
  std::string_view plain;
  std::string_view vague;
};

constexpr std::array<RoleNames, kRoles> kRoleNames{
    {{"device deviceid node nodeid user userid uid taxi taxiid cab cabid vehicle vehicleid vehid "
      "car carid bus busid driver driverid person personid participant participantid agent agentid "
      "phone phoneid mmsi individuallocalidentifier",
      "id name trackid trajectoryid trajid tripid"},
     {"timestamp datetime basedatetime unixtime unixtimestamp epoch epochtime timesteptime",
      "time t ts gpstime utc utctime timeutc seconds"},
     {"date", "day"},
     {"x posx xpos positionx xposition xcoord xcoordinate easting vehiclex", ""},
     {"y posy ypos positiony yposition ycoord ycoordinate northing vehicley", ""},
     {"z posz zpos positionz zposition zcoord zcoordinate vehiclez", ""},
     {"latitude lat latdeg latitudedeg gpslat gpslatitude locationlat", ""},
     {"longitude lon lng long londeg longitudedeg gpslon gpslng gpslongitude locationlong", ""},
     {"latitudelongitude latlon latlng latlong", ""},
     {"longitudelatitude lonlat lnglat longlat", ""},
     {"ns nsindicator latdir latitudedirection lathemisphere", ""},
     {"ew ewindicator londir longitudedirection lonhemisphere", ""}}};

struct Column {
  int index = kAbsent;
  bool is_plain = false;
  std::optional<long double> unit;
  std::string rival;  ///< A later header that names the same role as well as this one does.
};

struct Layout {
  std::array<Column, kRoles> columns;
  std::size_t width = 0;

  int operator[](Role role) const { return columns.at(role).index; }
  bool has(Role role) const { return (*this)[role] != kAbsent; }
  bool has_degrees() const {
    return (has(kLatitude) && has(kLongitude)) || has(kLatitudeFirst) || has(kLongitudeFirst);
  }
  bool has_place() const { return has_degrees() || (has(kX) && has(kY)); }
  bool is_complete(bool needs_device) const {
    return (has(kDevice) || !needs_device) && has(kTime) && has_place();
  }
  /// Empty if each role has one column.
  std::string rival() const {
    const auto found =
        std::ranges::find_if(columns, [](const Column& column) { return !column.rival.empty(); });
    return found == columns.end() ? "" : found->rival;
  }
};

void offer(Column& column, int index, const std::string& cell, std::size_t role) {
  const auto [name, unit] =
      read_heading(cell, index, role == kTime ? Dimension::kTime : Dimension::kDistance);
  const auto is_among = [&](std::string_view names) {
    return !name.empty() && std::ranges::count(split(names, ' '), name) > 0;
  };
  const bool is_plain = is_among(kRoleNames.at(role).plain);
  if (!is_plain && !is_among(kRoleNames.at(role).vague)) return;
  if (column.index == kAbsent || (is_plain && !column.is_plain)) {
    column = {.index = index, .is_plain = is_plain, .unit = unit};
  } else if (is_plain == column.is_plain) {
    column.rival = cell;
  }
}

/// The words of a heading such as tracked_at or recordedAt, without a unit at its end.
std::vector<std::string> words_of_heading(const std::string& cell, bool has_unit) {
  std::string spaced;
  for (const char letter : cell) {
    const bool follows_small = !spaced.empty() && spaced.back() >= 'a' && spaced.back() <= 'z';
    if (follows_small && letter >= 'A' && letter <= 'Z') spaced += ' ';
    spaced += letter;
  }
  std::vector<std::string> words = split(slug(spaced), '-');
  if (has_unit) words.pop_back();
  return words;
}

/// For a role that no usual name fills: the column whose last word is one of `endings`.
void fill_by_last_word(Layout& layout, Role role, const std::vector<std::string>& header,
                       std::string_view endings) {
  if (layout.has(role)) return;
  Column& column = layout.columns.at(role);
  for (int index = 0; index < std::ssize(header); ++index) {
    const std::optional<long double> unit =
        role == kTime ? read_heading(header[index], index, Dimension::kTime).unit : std::nullopt;
    const std::string last = words_of_heading(header[index], unit.has_value()).back();
    if (std::ranges::count(split(endings, ' '), last) == 0) continue;
    if (layout.has(role)) {
      column.rival = header[index];
    } else {
      column = {.index = index, .unit = unit};
    }
  }
}

Layout layout_of(const std::vector<std::string>& header, bool needs_device) {
  Layout layout{.width = header.size()};
  for (int index = 0; index < std::ssize(header); ++index) {
    for (std::size_t role = 0; role < kRoles; ++role)
      offer(layout.columns.at(role), index, header[index], role);
  }
  if (layout.columns[kTime].is_plain) layout.columns[kDate] = {};
  if (!layout.has(kTime) && !layout.columns[kDate].is_plain) layout.columns[kDate] = {};
  if (!layout.has(kTime)) std::swap(layout.columns[kTime], layout.columns[kDate]);
  fill_by_last_word(layout, kTime, header, "at time timestamp datetime date ts utc");
  if (needs_device) fill_by_last_word(layout, kDevice, header, "id identifier name");
  if (!layout.has_place()) {
    fill_by_last_word(layout, kLatitude, header, "latitude lat");
    fill_by_last_word(layout, kLongitude, header, "longitude lon lng long");
  }
  if (!layout.has_place()) {
    fill_by_last_word(layout, kX, header, "x");
    fill_by_last_word(layout, kY, header, "y");
  }
  if (layout.has_degrees()) layout.columns[kX] = layout.columns[kY] = {};
  return layout;
}

class RowReader {
 public:
  RowReader(TableReader reader, Layout layout, const PositionFormat& format, TableClock& clock)
      : reader_(std::move(reader)),
        layout_(std::move(layout)),
        own_device_(joined(format.own_names, "/")),
        given_unit_(format.time_unit),
        time_unit_(static_cast<Time>(layout_.columns[kTime].unit.value_or(given_unit_))),
        clock_(&clock) {}

  RawFixes read_all() && {
    RawFixes fixes{.source = reader_.where().source, .says_degrees = layout_.has_degrees()};
    const int last_used = std::ranges::max(layout_.columns, {}, &Column::index).index;
    FaultyRows placeless;
    Time earliest = kNever;
    bool has_empty_steps = false;
    while (reader_.next()) {
      check_row_width(reader_, layout_.width, last_used);
      const Time time = read_time();
      earliest = std::min(earliest, time);
      // SUMO writes a row with only a time for a step in which nobody is on the road.
      if (layout_.has(kDevice) && cell(kDevice).empty() && !read_ground_point()) {
        has_empty_steps = true;
        continue;
      }
      const int device =
          device_in_cell(fixes.names, layout_.has(kDevice) ? cell(kDevice) : own_device_, reader_);
      fixes.devices.resize(fixes.names.size());
      if (const std::optional<Point> point = read_point()) {
        fixes.devices[device].push_back({time, *point, reader_.where().line});
      } else {
        placeless.add(reader_.where().line);
      }
    }
    if (fixes.devices.empty()) return fixes;
    if (has_empty_steps) fixes.start = earliest;
    require_use_of_unit(given_unit_, clock_->has_numbers() && time_unit_ == given_unit_, reader_);
    if (given_unit_ == kSecond && !layout_.columns[kTime].unit) doubt_time_unit(fixes);
    placeless.warn(fixes, "skipped a row whose position is missing");
    return fixes;
  }

 private:
  const std::string& cell(Role role) const { return reader_.cells()[layout_[role]]; }
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(reader_.where(), cause);
  }

  Time read_time() {
    if (!layout_.has(kDate)) return clock_->instant(reader_, layout_[kTime], time_unit_);
    if (const auto time = clock_->date(reader_, cell(kDate) + " " + cell(kTime))) return *time;
    if (const auto time = clock_->date(reader_, cell(kTime))) return *time;
    fail(
        text("{} and {} are not a date and a time of day, such as 2012-04-11 and 07:59:09; to "
             "use only one of the columns, set columns in the config",
             quote(cell(kDate)), quote(cell(kTime))));
  }

  double in_bounds(std::optional<long double> number, const std::string& written) const {
    if (!number || std::abs(*number) > kFarthest)
      fail(quote(written) + " is not a number within 1e8");
    return static_cast<double>(*number);
  }

  std::optional<double> read_number(Role role) {
    const std::optional<long double> number = reader_.number(layout_[role]);
    if (!number && means_missing(cell(role))) return std::nullopt;
    return in_bounds(number, cell(role)) *
           static_cast<double>(layout_.columns.at(role).unit.value_or(1));
  }

  std::optional<Point> read_pair(Role role) const {
    if (means_missing(cell(role))) return std::nullopt;
    std::string numbers = lower_case(cell(role));
    if (numbers.starts_with("point")) numbers.erase(0, 5);
    std::ranges::replace_if(
        numbers,
        [](char letter) {
          return std::string_view("()[],").find(letter) != std::string_view::npos;
        },
        ' ');
    std::vector<std::string> words = split(numbers, ' ');
    std::erase(words, "");
    if (words.size() != 2) fail(quote(cell(role)) + " is not two numbers, as in POINT(41.9 12.5)");
    if (role == kLatitudeFirst) std::swap(words[0], words[1]);
    return Point{in_bounds(parse_number(words[0]), words[0]),
                 in_bounds(parse_number(words[1]), words[1])};
  }

  double with_sign(double angle, Role side, std::string_view negative) const {
    return layout_.has(side) && lower_case(cell(side)).starts_with(negative) ? -std::abs(angle)
                                                                             : angle;
  }

  std::optional<Point> read_ground_point() {
    const bool has_both_angles = layout_.has(kLatitude) && layout_.has(kLongitude);
    if (layout_.has_degrees() && !has_both_angles)
      return read_pair(layout_.has(kLatitudeFirst) ? kLatitudeFirst : kLongitudeFirst);
    const std::optional<double> x = read_number(has_both_angles ? kLongitude : kX);
    const std::optional<double> y = read_number(has_both_angles ? kLatitude : kY);
    if (!x || !y) return std::nullopt;
    return Point{with_sign(*x, kEastOrWest, "w"), with_sign(*y, kNorthOrSouth, "s")};
  }

  std::optional<Point> read_point() {
    const std::optional<Point> ground = read_ground_point();
    const std::optional<double> z = layout_.has(kZ) ? read_number(kZ) : 0;
    return ground && z ? std::optional(Point{ground->x, ground->y, *z}) : std::nullopt;
  }

  TableReader reader_;
  Layout layout_;
  std::string own_device_;
  Time given_unit_;
  Time time_unit_;
  TableClock* clock_;
};

/// In a device's own file, a column such as `id` may name it, count the rows, or mean a trip.
void settle_vague_device(Layout& layout, const TableReader& header,
                         const std::vector<std::string>& own_names) {
  if (own_names.empty() || !layout.has(kDevice) || layout.columns[kDevice].is_plain) return;
  const std::size_t column = layout[kDevice];
  const std::vector<TableReader> rows = sample_of_rows(header);
  const auto cell_of = [&](const TableReader& row) {
    return DeviceNames::canonical(column < row.cells().size() ? row.cells()[column] : "");
  };
  bool is_own_name = true;
  bool counts_rows = true;
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    is_own_name =
        is_own_name && std::ranges::count(own_names, cell_of(rows[i]), DeviceNames::canonical) > 0;
    counts_rows = counts_rows && (cell_of(rows[i]) == std::to_string(i) ||
                                  cell_of(rows[i]) == std::to_string(i + 1));
  }
  if (!is_own_name && !counts_rows) {
    throw InputError(header.where(),
                     text("either the column {} or the file's name says which device this is; set "
                          "columns in the config, with device or with skip for that column",
                          quote(header.cells()[column])));
  }
  layout.columns[kDevice] = {};
}

RowReader under_header(std::string_view content, const std::string& source,
                       const PositionFormat& format, TableClock& clock) {
  const bool needs_device = format.own_names.empty();
  const std::optional<TableReader> header = find_header_row(
      content, source,
      [&](const Cells& cells) { return layout_of(cells, needs_device).is_complete(needs_device); });
  if (!header) {
    throw InputError({source, 1},
                     text("found no header that names {}a time, and x and y or latitude and "
                          "longitude. Add one, or list the columns in the config, as in 'columns: "
                          "[{}time, longitude, latitude]'",
                          needs_device ? "a device, " : "", needs_device ? "device, " : ""));
  }
  Layout layout = layout_of(header->cells(), needs_device);
  settle_vague_device(layout, *header, format.own_names);
  if (!layout.rival().empty()) {
    throw InputError(header->where(),
                     text("the column {} means the same as an earlier one; rename one of them, or "
                          "set columns in the config",
                          quote(layout.rival())));
  }
  if (format.warns_of_title) header->warn_of_title(header->where().line);
  return {*header, std::move(layout), format, clock};
}

RowReader by_listed_columns(std::string_view content, const std::string& source,
                            const PositionFormat& format, TableClock& clock) {
  Layout layout = layout_of(format.columns, false);
  HeaderlessTable table = find_headerless_table(content, source, layout.width,
                                                layout[layout.has(kDate) ? kDate : kTime], "time");
  if (format.warns_of_title) table.reader.warn_of_title(table.reader.where().line);
  layout.width = table.width;
  return {std::move(table.reader), std::move(layout), format, clock};
}

}  // namespace
}  // namespace starling::position_table

namespace starling {

PositionFormat read_position_format(const Settings& settings, bool is_folder) {
  PositionFormat format{.time_unit = read_time_unit(settings),
                        .date_order = read_date_order(settings)};
  if (!settings.has("columns")) return format;
  const Parameter role{.type = Type::kChoice,
                       .words = {"device", "date", "time", "x", "y", "z", "latitude", "longitude",
                                 "latitude-longitude", "longitude-latitude", "skip"}};
  for (const Node& column : settings.node("columns").items)
    format.columns.push_back(checked(role, column, settings.path("columns")).text);
  const position_table::Layout layout = position_table::layout_of(format.columns, false);
  if (!settings.node("columns").is_list() || !layout.is_complete(!is_folder) ||
      !layout.rival().empty())
    settings.fail("columns",
                  "must list device, time, and x and y or latitude and longitude, once each");
  return format;
}

RawFixes read_position_table(std::string_view content, const std::string& source,
                             const PositionFormat& format) {
  if (trimmed(content).empty()) throw InputError({source}, "the file is empty");
  TableClock clock(format.date_order);
  RawFixes fixes = read_position_rows(content, source, format, clock);
  if (fixes.devices.empty()) throw InputError({source}, "it holds no positions");
  clock.require_use_of_date_order(source);
  return fixes;
}

RawFixes read_position_rows(std::string_view content, const std::string& source,
                            const PositionFormat& format, TableClock& clock) {
  return (format.columns.empty()
              ? position_table::under_header(content, source, format, clock)
              : position_table::by_listed_columns(content, source, format, clock))
      .read_all();
}

}  // namespace starling
