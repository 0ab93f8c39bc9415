set(replay_assets views/replay.html views/replay.css views/replay.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${replay_assets})
file(READ views/replay.html markup)
file(READ views/replay.css style)
file(READ views/replay.js script)
file(CONFIGURE OUTPUT ${generated}/replay_assets.h @ONLY CONTENT [[#pragma once
inline constexpr const char* kReplayMarkup = R"html(@markup@)html";
inline constexpr const char* kReplayStyle = R"css(@style@)css";
inline constexpr const char* kReplayScript = R"js(@script@)js";
]])
