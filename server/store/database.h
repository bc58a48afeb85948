// An SQL database, behind as little as the store needs. Functions here throw Error.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ferry {

// Bytes that are not text. It does not own them.
struct Binary {
  std::string_view bytes;
};
using Parameters = std::vector<std::variant<int64_t, double, std::string, Binary>>;

// Valid only while it is being visited. NULL reads as 0 or as empty.
class Row {
 public:
  virtual int64_t Integer(int column) const = 0;
  virtual double Real(int column) const = 0;
  // Of text or of bytes.
  virtual std::string String(int column) const = 0;

 protected:
  ~Row() = default;
};

// Safe to use from several threads, and from several processes at once.
class Database {
 public:
  using Visitor = std::function<void(const Row&)>;

  virtual ~Database() = default;

  // One statement, whose $1, $2... are the parameters. A change that is not in a transaction is on
  // the disk when this returns.
  virtual void Run(const std::string& sql, const Parameters& parameters = {},
                   const Visitor& visit = nullptr) = 0;
  // What `body` runs on this thread is on the disk when this returns, or if it throws none of it
  // is. Transactions take turns, and do not nest.
  virtual void Transaction(const std::function<void()>& body) = 0;
  // Writes a consistent copy, whole or not at all, while others go on using the database.
  virtual void BackUp(const std::filesystem::path& file) = 0;
  // Other hubs may be using it too.
  virtual bool is_shared() const { return false; }

  // The first column of the first row, or 0.
  int64_t Integer(const std::string& sql, const Parameters& parameters = {}) {
    int64_t value = 0;
    Run(sql, parameters, [&](const Row& row) { value = row.Integer(0); });
    return value;
  }
};

// Makes the file, for its owner alone, if it is not there.
std::unique_ptr<Database> OpenSqlite(const std::filesystem::path& file);
// Connects again whenever it has to. It needs the library ferry_postgres.
std::unique_ptr<Database> OpenPostgres(const std::string& url);

}  // namespace ferry
