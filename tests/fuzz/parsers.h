#pragma once

#include <functional>
#include <map>
#include <string>

namespace starling {

/// Each parser of users' files. It must return or throw an InputError, whatever the bytes.
struct Parser {
  std::string sample;  ///< Bytes that it accepts.
  std::function<void(const std::string& bytes)> parse;
};

const std::map<std::string, Parser>& parsers();

}  // namespace starling
