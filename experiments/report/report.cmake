file(READ report/page.css style)
file(READ report/page.js script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.css report/page.js)
file(CONFIGURE OUTPUT ${generated}/report_assets.h @ONLY CONTENT [[#pragma once
inline constexpr const char* kReportStyle = R"css(@style@)css";
inline constexpr const char* kReportScript = R"js(@script@)js";
]])
