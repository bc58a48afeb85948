#include <libpq-fe.h>

#include <array>
#include <atomic>
#include <bit>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "common/status.h"
#include "server/store/database.h"

namespace ferry {
namespace {

using absl::StatusCode;

// Beside the one for transactions. A server allows 100 by default, for all its hubs together.
constexpr size_t kMaxLinks = 4;
// Of the advisory lock by which transactions take turns: "ferry".
constexpr const char* kTakeTurn = "SELECT pg_advisory_xact_lock(439838601849)";

// From the catalogue pg_type, where they never change.
constexpr Oid kBytea = 17;
constexpr Oid kInt8 = 20;
constexpr Oid kText = 25;
constexpr Oid kFloat8 = 701;

struct Release {
  void operator()(PGconn* connection) const { PQfinish(connection); }
  void operator()(PGresult* result) const { PQclear(result); }
};

// Values travel in the binary format, in which numbers are big-endian.
class PostgresRow final : public Row {
 public:
  PostgresRow(const PGresult* result, int row) : result_(result), row_(row) {}

  int64_t Integer(int column) const override {
    const std::string bytes = String(column);
    uint64_t bits = !bytes.empty() && (bytes[0] & 0x80) != 0 ? ~uint64_t{0} : 0;
    for (const char byte : bytes) bits = bits << 8 | static_cast<unsigned char>(byte);
    return static_cast<int64_t>(bits);
  }
  double Real(int column) const override { return std::bit_cast<double>(Integer(column)); }
  std::string String(int column) const override {
    return {PQgetvalue(result_, row_, column),
            static_cast<size_t>(PQgetlength(result_, row_, column))};
  }

 private:
  const PGresult* result_;
  int row_;
};

// Views of the parameters, as PQexecParams() takes them.
struct Arguments {
  explicit Arguments(const Parameters& parameters) : formats(parameters.size(), 1) {
    numbers.reserve(parameters.size());
    for (const auto& parameter : parameters) {
      std::visit([this](const auto& value) { Add(value); }, parameter);
    }
  }

  void Add(int64_t value, Oid type = kInt8) {
    std::array<char, 8>& bytes = numbers.emplace_back();
    for (int i = 0; i < 8; ++i) bytes[i] = static_cast<char>(value >> (56 - 8 * i));
    Add(Binary{{bytes.data(), bytes.size()}}, type);
  }
  void Add(double value) { Add(std::bit_cast<int64_t>(value), kFloat8); }
  void Add(const std::string& text) { Add(Binary{text}, kText); }
  void Add(Binary value, Oid type = kBytea) {
    types.push_back(type);
    // A null pointer would be NULL.
    values.push_back(value.bytes.empty() ? "" : value.bytes.data());
    lengths.push_back(static_cast<int>(value.bytes.size()));
  }

  std::vector<std::array<char, 8>> numbers;
  std::vector<Oid> types;
  std::vector<const char*> values;
  std::vector<int> lengths;
  std::vector<int> formats;
};

std::string FirstLine(const char* message) {
  const std::string text = message;
  return std::string(absl::StripAsciiWhitespace(text.substr(0, text.find('\n'))));
}

// For one thread at a time.
class Link {
 public:
  explicit Link(std::string url) : url_(std::move(url)) {}

  // Connects first if it has to. A link that was idle may have been cut, so `may_repeat` lets it
  // try once more.
  void Run(const std::string& sql, const Parameters& parameters, const Database::Visitor& visit,
           bool may_repeat) {
    const Arguments given(parameters);
    const auto execute = [&] {
      return std::unique_ptr<PGresult, Release>(PQexecParams(
          connection_.get(), sql.c_str(), static_cast<int>(parameters.size()), given.types.data(),
          given.values.data(), given.lengths.data(), given.formats.data(), /*resultFormat=*/1));
    };
    std::unique_ptr<PGresult, Release> result = connected() ? execute() : nullptr;
    if (!connected() && may_repeat) {
      Connect();
      result = execute();
    }
    Check(result.get());
    for (int row = 0; visit && row < PQntuples(result.get()); ++row) {
      visit(PostgresRow(result.get(), row));
    }
  }

 private:
  bool connected() const { return PQstatus(connection_.get()) == CONNECTION_OK; }

  // The URL comes last, so that it overrides the rest.
  void Connect() {
    const std::array<const char*, 8> keys = {
        "connect_timeout",           "tcp_user_timeout", "keepalives_idle", "keepalives_interval",
        "fallback_application_name", "client_encoding",  "dbname",          nullptr};
    const std::array<const char*, 8> values = {"5",    "15000",      "5",    "2", "ferry-server",
                                               "UTF8", url_.c_str(), nullptr};
    connection_.reset(PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1));
    if (!connected()) ThrowUnreachable();
    PQsetNoticeProcessor(connection_.get(), [](void*, const char*) {}, nullptr);
    // A statement that is stuck must not keep the hub from stopping.
    Run("SET statement_timeout = '25s'", {}, nullptr, /*may_repeat=*/false);
  }

  void Check(const PGresult* result) const {
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return;
    if (!connected()) ThrowUnreachable();
    const std::string why = FirstLine(PQerrorMessage(connection_.get()));
    const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    // The class of values that it cannot hold, such as text with a NUL in it.
    if (state != nullptr && std::string_view(state).starts_with("22")) {
      Fail("the database cannot take that text (%s)", why);
    }
    throw Error(StatusCode::kResourceExhausted,
                "cannot use the database (" + why + "); check its disk, and its user's rights");
  }

  [[noreturn]] void ThrowUnreachable() const {
    throw Error(StatusCode::kUnavailable,
                absl::StrFormat("cannot reach the database (%s); check it, and --database",
                                FirstLine(PQerrorMessage(connection_.get()))));
  }

  const std::string url_;
  std::unique_ptr<PGconn, Release> connection_;
};

class Postgres final : public Database {
 public:
  explicit Postgres(const std::string& url) : writer_(url) {
    while (idle_.size() < kMaxLinks) idle_.push_back(std::make_unique<Link>(url));
    // So that one schema serves both kinds of database.
    Transaction([&] {
      if (Integer("SELECT COUNT(to_regtype('blob'))") == 0) {
        Run("CREATE DOMAIN blob AS bytea", {}, nullptr);
      }
    });
  }

  void Run(const std::string& sql, const Parameters& parameters, const Visitor& visit) override {
    if (in_transaction_ == std::this_thread::get_id()) {
      return writer_.Run(sql, parameters, visit, /*may_repeat=*/false);
    }
    std::unique_ptr<Link> link = Borrow();
    const absl::Cleanup give_back = [&] {
      const std::scoped_lock lock(idle_mutex_);
      idle_.push_back(std::move(link));
      returned_.notify_one();
    };
    link->Run(sql, parameters, visit, /*may_repeat=*/true);
  }

  void Transaction(const std::function<void()>& body) override {
    const std::scoped_lock lock(writer_mutex_);
    writer_.Run("BEGIN ISOLATION LEVEL READ COMMITTED", {}, nullptr, /*may_repeat=*/true);
    in_transaction_ = std::this_thread::get_id();
    const absl::Status status = Catch([&] {
      // A hub that has vanished must not keep its turn.
      Run("SET LOCAL idle_in_transaction_session_timeout = '30s'", {}, nullptr);
      Run(kTakeTurn, {}, nullptr);
      body();
      Run("COMMIT", {}, nullptr);
    });
    if (!status.ok()) Catch([&] { Run("ROLLBACK", {}, nullptr); }).IgnoreError();
    in_transaction_ = std::thread::id();
    OrThrow(status);
  }

  void BackUp(const std::filesystem::path& /*file*/) override {
    Unsupported("the hub does not copy a PostgreSQL database; use pg_dump");
  }

  bool is_shared() const override { return true; }

 private:
  std::unique_ptr<Link> Borrow() {
    std::unique_lock lock(idle_mutex_);
    returned_.wait(lock, [&] { return !idle_.empty(); });
    std::unique_ptr<Link> link = std::move(idle_.back());
    idle_.pop_back();
    return link;
  }

  std::mutex writer_mutex_;
  Link writer_;
  std::atomic<std::thread::id> in_transaction_;
  std::mutex idle_mutex_;
  std::condition_variable returned_;
  // The last is taken first, so the others connect only under load.
  std::vector<std::unique_ptr<Link>> idle_;
};

}  // namespace

std::unique_ptr<Database> OpenPostgres(const std::string& url) {
  // Neither the URL nor libpq's complaint is repeated, as each may hold a password.
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  const bool parses = options != nullptr;
  PQconninfoFree(options);
  if (!parses || !(url.starts_with("postgresql://") || url.starts_with("postgres://"))) {
    Fail("--database must be a URL such as postgresql://USER:PASSWORD@HOST:PORT/NAME");
  }
  return std::make_unique<Postgres>(url);
}

}  // namespace ferry
