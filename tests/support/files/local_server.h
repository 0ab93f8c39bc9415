#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <functional>
#include <string>
#include <thread>

#include "sim/io/strings.h"

namespace starling {

/// An HTTP server on loopback. `answer` gets the path and gives the whole response.
class LocalServer {
 public:
  using Answer = std::function<std::string(const std::string& path)>;

  static std::string ok(const std::string& body) {
    return text("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.size()) +
           body;
  }
  static std::string status(int code) {
    return text("HTTP/1.1 {} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", code);
  }

  explicit LocalServer(Answer answer) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    setenv("no_proxy", "127.0.0.1", 1);  // NOLINT(concurrency-mt-unsafe): no thread runs yet.
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    auto* general = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, general, length) != 0 || listen(socket_, 4) != 0 ||
        getsockname(socket_, general, &length) != 0) {
      throw std::runtime_error("cannot listen on loopback");
    }
    port_ = ntohs(address.sin_port);
    thread_ = std::jthread([this, answer = std::move(answer)] { serve(answer); });
  }
  ~LocalServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }
  LocalServer(const LocalServer&) = delete;
  LocalServer& operator=(const LocalServer&) = delete;

  std::string url() const { return text("http://127.0.0.1:{}/", port_); }
  int requests() const { return requests_; }

 private:
  void serve(const Answer& answer) {
    for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
      std::array<char, 4096> request{};
      if (recv(client, request.data(), request.size() - 1, 0) <= 0) continue;
      ++requests_;
      const std::vector<std::string> words = split(request.data(), ' ');
      const std::string response = answer(words.size() > 1 ? words[1] : "");
      send(client, response.data(), response.size(), MSG_NOSIGNAL);
    }
  }

  int socket_;
  int port_ = 0;
  std::atomic<int> requests_ = 0;
  std::jthread thread_;
};

}  // namespace starling
