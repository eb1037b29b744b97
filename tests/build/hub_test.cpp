#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "build/source.h"
#include "support/errors.h"
#include "support/onnx_writer.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

/// Answers HTTP requests on a free loopback port, with 404 for a path that it was not given.
class MockServer {
 public:
  MockServer() : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    EXPECT_TRUE(::bind(socket_, generic, size) == 0 && ::listen(socket_, 4) == 0 &&
                ::getsockname(socket_, generic, &size) == 0);
    url_ = text("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int client = 0; (client = ::accept(socket_, nullptr, nullptr)) >= 0; ::close(client))
        answer(client);
    });
  }
  ~MockServer() {
    ::shutdown(socket_, SHUT_RDWR);
    thread_.join();
    ::close(socket_);
  }

  const std::string& url() const { return url_; }
  void reply(const std::string& path, const std::string& status_and_headers, const std::string& body = "") {
    const std::lock_guard lock(mutex_);
    replies_[path] = text("HTTP/1.1 {}\r\nConnection: close\r\n\r\n{}", status_and_headers, body);
  }
  void serve(const std::string& path, const std::string& body) {
    reply(path, text("200 OK\r\nContent-Length: {}", body.size()), body);
  }
  /// All that has come since the last call.
  std::string take_requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  void answer(int client) {
    std::string request;
    for (char byte = 0; !request.ends_with("\r\n\r\n") && ::read(client, &byte, 1) == 1;) request += byte;
    const std::lock_guard lock(mutex_);
    requests_ += request;
    const std::size_t start = request.find(' ') + 1;
    const auto found = replies_.find(request.substr(start, request.find(' ', start) - start));
    const std::string reply =
        found != replies_.end() ? found->second : "HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n";
    ::send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  int socket_;
  std::string url_;
  std::mutex mutex_;
  std::map<std::string, std::string> replies_;
  std::string requests_;
  std::thread thread_;
};

class Hub : public EngineFixture {
 protected:
  std::string hash_at(const std::string& address) {
    return read_source(address, on("cpu")).contents.source_hash;
  }

  const std::string files = "/owner/name/resolve/main/";
  const std::string model = small_model();
  MockServer server;
  ScopedVariable endpoint{"HF_ENDPOINT", server.url() + "/"};
  ScopedVariable token{"HF_TOKEN", "made-up"};
  ScopedVariable direct{"no_proxy", "127.0.0.1"};
};

TEST_F(Hub, DownloadsANamedFileOnce) {
  server.serve(files + "onnx/my%20model.onnx", model);
  EXPECT_EQ(hash_at("hf://owner/name/onnx/my model.onnx"), hash_of(model));
  EXPECT_NE(server.take_requests().find("Authorization: Bearer made-up"), std::string::npos);
  EXPECT_EQ(hash_at("hf://owner/name/onnx/my model.onnx"), hash_of(model));
  EXPECT_EQ(server.take_requests(), "");
}

TEST_F(Hub, FollowsARedirectWithoutPassingOnTheToken) {
  MockServer storage;
  storage.serve("/blob", model);
  server.reply(files + "onnx/model.onnx", "302 Found\r\nLocation: " + storage.url() + "/blob");
  EXPECT_EQ(hash_at("hf://owner/name"), hash_of(model));
  EXPECT_EQ(storage.take_requests().find("made-up"), std::string::npos);
}

TEST_F(Hub, TakesTheOnlyModelAndRemembersWhich) {
  server.serve("/api/models/owner/name",
               R"({"siblings": [{"rfilename": "README.md"}, {"rfilename": "a.onnx"}]})");
  server.serve(files + "a.onnx", model);
  EXPECT_EQ(hash_at("hf://owner/name"), hash_of(model));
  server.take_requests();
  EXPECT_EQ(hash_at("hf://owner/name/"), hash_of(model));
  EXPECT_EQ(server.take_requests(), "");
}

TEST_F(Hub, FetchesExternalWeights) {
  OnnxWriter writer;
  writer.input("x", {2}).external_constant("w", {DataType::float32, {2}}, "model.onnx_data");
  server.serve(files + "model.onnx", writer.node("Add", {"x", "w"}, {"y"}).output("y").bytes());
  server.serve(files + "model.onnx_data", std::string(8, '\0'));
  EXPECT_EQ(read_source("hf://owner/name", {}).files.size(), 2);
}

TEST_F(Hub, FetchesTheFilesThatDescribeAModel) {
  const std::string config = R"({"model_type": "detr"})";
  server.serve(files + "onnx/model.onnx", model);
  server.reply(files + "config.json", "400 Bad Request");
  EXPECT_FALSE(read_source("hf://owner/name", on("cpu")).contents.notes.contains("config.json"));
  EXPECT_TRUE(heard("going on without"));
  server.serve(files + "config.json", config);
  EXPECT_EQ(read_source("hf://owner/name", on("cpu")).contents.notes.at("config.json"), config);
}

TEST_F(Hub, SaysWhatIsWrong) {
  EXPECT_ERROR(hash_at("hf://owner/name"), "has no repository owner/name");
  EXPECT_ERROR(hash_at("hf://owner/name/a.onnx"), "has no file a.onnx");
  server.serve("/api/models/owner/name",
               R"({"siblings": [{"rfilename": "a.onnx"}, {"rfilename": "b.onnx"}]})");
  EXPECT_ERROR(hash_at("hf://owner/name"), "a.onnx, b.onnx");
  server.serve("/api/models/owner/name", R"({"siblings": [{"rfilename": "../a.onnx"}]})");
  EXPECT_ERROR(hash_at("hf://owner/name"), "has no ONNX file");
  for (const char* address : {"hf://", "hf://owner", "hf://owner//a.onnx", "hf://owner/name/../a.onnx"}) {
    EXPECT_ERROR(hash_at(address), "expected hf://OWNER/NAME[/FILE]");
  }
}

TEST_F(Hub, AsksABusyServerThreeTimesAndARefusingOneOnce) {
  for (const auto& [status, tries] :
       {std::pair{"503 Busy", 3}, {"404 Not Found", 1}, {"400 Bad Request", 1}}) {
    server.reply(files + "a.onnx", status);
    EXPECT_ERROR(hash_at("hf://owner/name/a.onnx"), "a.onnx");
    const std::string requests = server.take_requests();
    int count = 0;
    for (std::size_t at = 0; (at = requests.find("GET ", at)) != std::string::npos; ++at) ++count;
    EXPECT_EQ(count, tries) << status;
  }
}

TEST_F(Hub, GoesOnWhenTheServerRecovers) {
  server.reply(files + "a.onnx", "429 Too Many Requests");
  const LoadOptions load{.notice = [&](std::string_view) { server.serve(files + "a.onnx", model); }};
  EXPECT_EQ(read_source("hf://owner/name/a.onnx", load).contents.source_hash, hash_of(model));
}

TEST_F(Hub, KeepsNothingOfABadDownload) {
  const std::string address = "hf://owner/name/a.onnx";
  server.reply(files + "a.onnx", "503 Busy");
  EXPECT_ERROR(hash_at(address), "HTTP status 503");
  server.reply(files + "a.onnx", text("200 OK\r\nContent-Length: {}", model.size()), model.substr(0, 100));
  EXPECT_ERROR(hash_at(address), "cannot download");
  server.serve(files + "a.onnx", "<html>Please log in</html>");
  EXPECT_ERROR(hash_at(address), address);
  server.serve(files + "a.onnx", model);
  EXPECT_EQ(hash_at(address), hash_of(model));
}

}  // namespace
}  // namespace boxkiln::testing
