#include "sim/contacts/mobility/recordings/position_files.h"

#include <expat.h>

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <exception>
#include <limits>
#include <memory>
#include <utility>

#include "sim/base/errors.h"
#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Seconds, or [days:]hours:minutes:seconds as --human-readable-time writes them.
std::optional<Time> parse_sumo_time(std::string_view written) {
  constexpr std::array kSecondsIn{1, 60, 3600, 86'400};
  const std::vector<std::string> parts = split(written, ':');
  if (parts.size() == 2 || parts.size() > kSecondsIn.size()) return std::nullopt;
  long double seconds = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::optional<long double> part = parse_number(parts[parts.size() - 1 - i]);
    if (!part || *part < 0) return std::nullopt;
    seconds += *part * kSecondsIn.at(i);
  }
  if (seconds * kSecond > kLongestTime) return std::nullopt;
  return std::llround(seconds * kSecond);
}

/// SUMO records an option as it was typed.
bool is_sumo_yes(std::string_view value) {
  constexpr auto kWords = std::to_array<std::string_view>({"true", "1", "yes", "on", "x", "t"});
  return std::ranges::count(kWords, lower_case(value)) > 0;
}

/// Expat's list of an element's attributes: a name, its value, and so on until a null.
using Attributes = const XML_Char**;

std::optional<std::string_view> find_attribute(Attributes attributes, std::string_view name) {
  for (; *attributes != nullptr; attributes += 2) {
    if (name == attributes[0]) return attributes[1];
  }
  return std::nullopt;
}

class FloatingCarReader {
 public:
  explicit FloatingCarReader(std::string source) : fixes_{.source = std::move(source)} {
    if (!parser_) throw std::bad_alloc();
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(parser_.get(), from_expat<&FloatingCarReader::open_element>,
                          from_expat<&FloatingCarReader::close_element>);
    XML_SetCommentHandler(parser_.get(), from_expat<&FloatingCarReader::read_comment>);
  }
  FloatingCarReader(const FloatingCarReader&) = delete;
  FloatingCarReader& operator=(const FloatingCarReader&) = delete;

  void parse(std::string_view piece, bool is_last) {
    if (XML_Parse(parser_.get(), piece.data(), static_cast<int>(piece.size()),
                  is_last ? XML_TRUE : XML_FALSE) == XML_STATUS_OK)
      return;
    if (failure_) std::rethrow_exception(failure_);
    if (is_last && depth_ > 0)
      fail("the file is cut short: SUMO may have been stopped, or be still running");
    fail(text(
        "{}: {}",
        depth_ == 0 && steps_ == 0 ? "this is not SUMO's floating-car XML" : "the XML is damaged",
        XML_ErrorString(XML_GetErrorCode(parser_.get()))));
  }

  RawFixes finish() && {
    parse("", true);
    if (movers_.empty()) throw InputError({fixes_.source}, "it holds no vehicles or persons");
    // Of two that share a name, the one that keeps it must not depend on who set off first.
    std::ranges::sort(movers_, {},
                      [](const Mover& mover) { return std::tie(mover.is_person, mover.id); });
    for (Mover& mover : movers_) {
      std::string name = mover.id;
      while (fixes_.names.index_of(name) < std::ssize(fixes_.devices))
        name.insert(0, mover.is_person ? "person:" : "vehicle:");
      fixes_.devices.push_back(std::move(mover.fixes));
    }
    return std::move(fixes_);
  }

 private:
  /// A vehicle or a person.
  struct Mover {
    bool is_person = false;
    std::string id;
    std::int64_t last_step = 0;
    int stint = 0;
    std::vector<Fix> fixes;
  };

  /// An exception must not pass through Expat, which is C.
  template <auto Handler, class... Arguments>
  static void from_expat(void* data, Arguments... arguments) {
    auto& reader = *static_cast<FloatingCarReader*>(data);
    if (reader.failure_) return;
    try {
      (reader.*Handler)(arguments...);
    } catch (...) {
      reader.failure_ = std::current_exception();
      XML_StopParser(reader.parser_.get(), XML_FALSE);
    }
  }

  int line() const {
    return static_cast<int>(std::min<XML_Size>(XML_GetCurrentLineNumber(parser_.get()),
                                               std::numeric_limits<int>::max()));
  }
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError({fixes_.source, line()}, cause);
  }

  /// SUMO lists its options in a comment at the top.
  void read_comment(const XML_Char* written) {
    const std::string_view comment = written;
    const std::size_t option = comment.find("<fcd-output.geo ");
    if (option == std::string_view::npos) return;
    const std::size_t value = comment.find_first_of("\"'", option) + 1;
    fixes_.says_degrees =
        is_sumo_yes(comment.substr(value, comment.find_first_of("\"'", value) - value));
  }

  void open_element(const XML_Char* written, Attributes attributes) {
    const std::string_view name = written;
    if (depth_++ == 0 && name != "fcd-export") {
      fail(text(
          "this is a {} file, and not floating-car data; make that with 'sumo --fcd-output FILE'",
          quote(name)));
    }
    if (name == "vehicle" || name == "person") {
      read_mover(name, attributes);
    } else if (name == "timestep") {
      read_timestep(attributes);
    } else if (name == "fcd-output.geo") {
      // With --write-metadata, the options are elements.
      fixes_.says_degrees = is_sumo_yes(find_attribute(attributes, "value").value_or(""));
    }
  }

  void close_element(const XML_Char* /*name*/) {
    if (--depth_ == 1) is_in_timestep_ = false;
  }

  std::string_view required(std::string_view element, Attributes attributes,
                            std::string_view name) const {
    const std::string_view value = find_attribute(attributes, name).value_or("");
    if (value.empty()) fail(text("this {} has no {}", element, name));
    return value;
  }

  void read_timestep(Attributes attributes) {
    const std::string_view written = required("timestep", attributes, "time");
    const std::optional<Time> time = parse_sumo_time(written);
    if (!time) fail(quote(written) + " is not a time such as 90.00 or 00:01:30, within 100 years");
    if (steps_++ == 0) {
      fixes_.start = time;
    } else if (*time <= now_) {
      fail(text("the timestep {} is not after the one before it", quote(written)));
    }
    now_ = *time;
    is_in_timestep_ = true;
  }

  double coordinate(std::string_view written) const {
    const std::optional<long double> number = parse_number(written);
    if (!number || std::abs(*number) > kFarthest)
      fail(quote(written) + " is not a number within 1e8");
    return static_cast<double>(*number);
  }

  void read_mover(std::string_view element, Attributes attributes) {
    constexpr std::int64_t kMostPositions = 200'000'000;
    if (!is_in_timestep_) fail(text("this {} is not within a timestep", element));
    if (++positions_ > kMostPositions)
      fail("this is past the limit of 200 million positions; write fewer with --device.fcd.period");
    const bool is_person = element == "person";
    const std::string id(required(element, attributes, "id"));
    const Point point{coordinate(required(element, attributes, "x")),
                      coordinate(required(element, attributes, "y")),
                      coordinate(find_attribute(attributes, "z").value_or("0"))};
    const auto [place, is_new] = (is_person ? persons_ : vehicles_).try_emplace(id, movers_.size());
    if (is_new) movers_.push_back({.is_person = is_person, .id = id});
    Mover& mover = movers_[place->second];
    if (std::exchange(mover.last_step, steps_) + 1 < steps_) ++mover.stint;
    mover.fixes.push_back({now_, point, line(), mover.stint});
  }

  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_{XML_ParserCreate(nullptr),
                                                                  XML_ParserFree};
  std::exception_ptr failure_;
  RawFixes fixes_;
  std::int64_t depth_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t positions_ = 0;
  bool is_in_timestep_ = false;
  Time now_ = 0;
  std::vector<Mover> movers_;
  /// Places in `movers_`. A vehicle and a person may have the same id.
  boost::unordered_flat_map<std::string, std::size_t> vehicles_;
  boost::unordered_flat_map<std::string, std::size_t> persons_;
};

}  // namespace

RawFixes read_sumo(const std::string& source, const PieceSource& pieces) {
  FloatingCarReader reader(source);
  pieces([&](std::string_view piece) { reader.parse(piece, false); });
  return std::move(reader).finish();
}

}  // namespace starling
