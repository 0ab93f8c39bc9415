
target_sources(starling_experiments PRIVATE
  report/axis.cpp
  report/cost_figures.cpp
  report/device_figures.cpp
  report/difference_figure.cpp
  report/differences.cpp
  report/figures.cpp
  report/page_tables.cpp
  report/plot_charts.cpp
  report/report.cpp
  report/results.cpp
  report/row_charts.cpp
  report/score_figures.cpp
  report/selection.cpp
  report/setting_names.cpp
  report/sheet.cpp
  report/styles.cpp
  report/svg.cpp
  report/world_figures.cpp)

file(READ report/page.css style)
file(READ report/page.js script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.css report/page.js)
file(CONFIGURE OUTPUT ${generated}/report_assets.h @ONLY CONTENT [[#pragma once
inline constexpr const char* kReportStyle = R"css(@style@)css";
inline constexpr const char* kReportScript = R"js(@script@)js";
]])
