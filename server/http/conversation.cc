// httplib reads and writes the messages here, but has no socket. Its own server has a few threads
// that as many idle clients fill, limits on neither a head's size nor its time, and a select() that
// cannot wait on the high descriptors of a hub with many agents.

#include "server/http/conversation.h"

#include <httplib.h>

#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace ferry::http {
namespace {

// Between requests. Above the minute at which Prometheus scrapes by default.
constexpr absl::Duration kIdleTime = absl::Seconds(75);
// For a TLS handshake, and for a request's line and headers.
constexpr absl::Duration kHeadTime = absl::Seconds(10);
// For a request's body, and for a response.
constexpr absl::Duration kBodyTime = absl::Seconds(60);
constexpr size_t kMaxHeadBytes = 32 << 10;
// The first byte of a TLS handshake.
constexpr int kHandshakeRecord = 22;

class Stream : public httplib::Stream {
 public:
  explicit Stream(Connection& connection) : connection_(connection) {}

  void StartHead() {
    head_.clear();
    in_head_ = true;
  }
  // As they were sent. httplib's have lost their percent signs, which a token may hold.
  Fields EndHead() {
    in_head_ = false;
    Fields headers;
    for (const absl::string_view line : absl::StrSplit(head_.substr(head_.find('\n') + 1), '\n')) {
      const std::pair<std::string, std::string> field =
          absl::StrSplit(line, absl::MaxSplits(':', 1));
      std::string& value = headers[absl::AsciiStrToLower(field.first)];
      if (!value.empty()) value += ", ";
      value += std::string(absl::StripAsciiWhitespace(field.second));
    }
    return headers;
  }

  ssize_t read(char* data, size_t size) override {
    const size_t count = connection_.Read(data, size);
    if (in_head_) head_.append(data, count);
    return static_cast<ssize_t>(count);
  }
  ssize_t write(const char* data, size_t size) override {
    return connection_.Write({data, size}) ? static_cast<ssize_t>(size) : -1;
  }
  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return INVALID_SOCKET; }

 private:
  Connection& connection_;
  bool in_head_ = false;
  std::string head_;
};

class Conversation : httplib::Server {
 public:
  Conversation(Connection& connection, Site& site, bool lacks_tls)
      : connection_(connection), site_(site), lacks_tls_(lacks_tls) {
    set_keep_alive_timeout(absl::ToInt64Seconds(kIdleTime));
    set_pre_routing_handler([this](const httplib::Request& in, httplib::Response& out) {
      if (in.method == "POST") return HandlerResponse::Unhandled;
      Answer(out);
      return HandlerResponse::Handled;
    });
    Post("/", [this](const httplib::Request& /*in*/, httplib::Response& out,
                     const httplib::ContentReader& reader) {
      request_.read_body = [&](size_t max_bytes) { return ReadBody(reader, max_bytes); };
      Answer(out);
    });
    set_post_routing_handler([this](const httplib::Request& /*in*/, httplib::Response& out) {
      if (!answered_) Give(site_.Refuse(WhyUnreadable(out.status)), out);
      for (const char* name : {"Connection", "Content-Length", "Keep-Alive"})
        out.headers.erase(name);
      out.set_header("Content-Length", std::to_string(out.body.size()));
      out.set_header("Connection", MayGoOn() ? "keep-alive" : "close");
      connection_.Allow(kBodyTime);
    });
  }

  // Whether another may follow.
  bool AnswerOneRequest() {
    answered_ = closing_ = false;
    connection_.Allow(kHeadTime, kMaxHeadBytes);
    stream_.StartHead();
    const auto take = [this](httplib::Request& in) { Take(in); };
    const bool written = process_request(stream_, /*close_connection=*/false, closing_, take);
    held_.reset();
    return written && MayGoOn();
  }

 private:
  bool MayGoOn() const { return answered_ && !closing_ && !body_unread_; }

  // Leaves httplib nothing to route by, cut into ranges, compress or parse as a form.
  void Take(httplib::Request& in) {
    request_ = {.method = in.method == "HEAD" ? "GET" : in.method,
                .path = std::exchange(in.path, "/"),
                .query = {in.params.begin(), in.params.end()},
                .headers = stream_.EndHead(),
                .secure = connection_.secure()};
    in.ranges.clear();
    for (const char* name : {"Accept-Encoding", "Content-Type", "Expect"}) in.headers.erase(name);
    const bool chunked = request_.headers.contains("transfer-encoding");
    const bool sized = request_.headers.contains("content-length");
    body_unread_ = chunked || (sized && Header("content-length") != "0");
    // With both, a proxy in front may disagree about where the next request starts.
    if (lacks_tls_ || (chunked && sized)) closing_ = true;
  }

  std::string Header(const char* name) const { return ValueOf(request_.headers, name); }

  void Answer(httplib::Response& out) {
    answered_ = true;
    Give(lacks_tls_ ? site_.Refuse({400, "this port has TLS; use https:// in place of http://"})
                    : site_.Answer(request_),
         out);
  }

  void Give(Response response, httplib::Response& out) {
    held_ = std::move(response.held);
    out.status = response.status;
    out.headers = {response.headers.begin(), response.headers.end()};
    out.set_header("Content-Type", response.type);
    out.body = std::move(response.body);
  }

  std::string ReadBody(const httplib::ContentReader& reader, size_t max_bytes) {
    if (!body_unread_) return "";
    const auto too_large = [&] {
      return Refusal(413, absl::StrFormat("this route takes at most %d bytes", max_bytes));
    };
    size_t announced = 0;
    if (request_.headers.contains("transfer-encoding")
            ? !absl::EqualsIgnoreCase(Header("transfer-encoding"), "chunked")
            : !absl::SimpleAtoi(Header("content-length"), &announced)) {
      throw Refusal(400, "the body's length is unclear; give one Content-Length");
    }
    if (announced > max_bytes) throw too_large();

    // Chunks have lengths between them.
    connection_.Allow(kBodyTime, 2 * max_bytes + kMaxHeadBytes);
    if (absl::EqualsIgnoreCase(Header("expect"), "100-continue")) {
      connection_.Write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    std::string body;
    const bool whole = reader(
        [&](const char* data, size_t size) { return body.append(data, size).size() <= max_bytes; });
    if (body.size() > max_bytes || connection_.out_of_bytes()) throw too_large();
    if (connection_.out_of_time()) throw TooSlow(kBodyTime);
    if (!whole) throw Refusal(400, "the body is cut short or badly encoded; send it again");
    body_unread_ = false;
    return body;
  }

  static Refusal TooSlow(absl::Duration limit) {
    return {408, "the request did not arrive within " + absl::FormatDuration(limit)};
  }

  Refusal WhyUnreadable(int status) const {
    if (status == 414) return {status, "the URL is too long; the limit is 8 KiB"};
    if (status == 416) return {status, "the Range header is malformed; leave it out"};
    if (connection_.out_of_time()) return TooSlow(kHeadTime);
    if (connection_.out_of_bytes()) {
      return {431, absl::StrFormat("the headers may have at most %d bytes", kMaxHeadBytes)};
    }
    return {400, "this is not a request of HTTP/1.1; gRPC is served on the port of --listen"};
  }

  Connection& connection_;
  Site& site_;
  const bool lacks_tls_;
  http::Stream stream_{connection_};

  // Of the request at hand.
  Request request_;
  std::shared_ptr<void> held_;
  bool answered_ = false;
  bool closing_ = false;
  bool body_unread_ = false;
};

}  // namespace

Fields ParseForm(const std::string& body) {
  httplib::Params fields;
  httplib::detail::parse_query_text(body, fields);
  return {fields.begin(), fields.end()};
}

void Converse(Connection& connection, TlsContext* tls, Site& site) {
  connection.Allow(kHeadTime);
  const bool greets_with_tls = connection.Peek() == kHandshakeRecord;
  if (greets_with_tls && (tls == nullptr || !connection.StartTls(*tls->Current()))) return;
  Conversation conversation(connection, site, tls != nullptr && !greets_with_tls);
  while (connection.AwaitData() && conversation.AnswerOneRequest()) connection.Allow(kIdleTime);
}

}  // namespace ferry::http
