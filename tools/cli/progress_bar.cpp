#include "tools/cli/progress_bar.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <mutex>
#include <sstream>

#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr std::chrono::milliseconds kRedrawEvery{200};
constexpr const char* kWipeLine = "\r\033[K";

std::string time_left(double elapsed, double done) {
  if (done <= 0) return "";
  const auto seconds = static_cast<std::int64_t>(elapsed * (1 - done) / done);
  if (seconds < 3600) return text("{}:{:02} left", seconds / 60, seconds % 60);
  return text("{}:{:02}:{:02} left", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

}  // namespace

ProgressBar::ProgressBar(const Study& study)
    : study_(&study), painter_([this](const std::stop_token& stop) { draw(stop); }) {}

void ProgressBar::draw(const std::stop_token& stop) const {
  namespace option = indicators::option;
  // Drawn off screen and written in one piece, so that a log line cannot land inside it.
  std::ostringstream line;
  indicators::ProgressBar bar(option::BarWidth{30}, option::ShowPercentage{true},
                              option::MaxProgress{1000}, option::Stream{line});
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any pause;
  while (!pause.wait_for(lock, stop, kRedrawEvery, [&] { return stop.stop_requested(); })) {
    const auto [finished, runs] = study_->progress();
    const double done = finished / static_cast<double>(std::max<std::size_t>(runs, 1));
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    bar.set_option(option::PostfixText{text("of {} {}  {}", runs, runs == 1 ? "run" : "runs",
                                            time_left(elapsed.count(), std::min(done, 1.0)))});
    line.str("");
    bar.set_progress(static_cast<std::size_t>(std::min(done * 1000, 999.0)));
    std::cerr << kWipeLine + std::string(trimmed(line.str()));
  }
  std::cerr << kWipeLine;
}

}  // namespace starling
