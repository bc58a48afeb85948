// ferry history: past benchmarks, from the hub or from the user's own file.

#include "client/history.h"

#include <limits>

#include "client/bench/records.h"
#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/options.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry::cli {
namespace {

constexpr size_t kRowsForPeople = 50;

}  // namespace

void HistoryCommand(const Flags& flags, Console& console) {
  const Format format = FormatOf(flags);
  const HistoryFlags& filter = flags.history;
  proto::RecordQuery query;
  if (filter.model) query.set_model(RecordedName(*filter.model));
  if (filter.device) query.set_device(Printable(*filter.device));
  if (filter.label) query.set_label(Printable(*filter.label));
  const bool is_cut = filter.limit == 0 && format == Format::kTable;
  size_t limit = is_cut ? kRowsForPeople + 1 : std::numeric_limits<size_t>::max();
  if (filter.limit > 0) limit = filter.limit;

  const auto fleet = OrThrow(OpenFleet(LoginOf(flags, console)));
  std::vector<proto::BenchRecord> records =
      FindRecords(*OpenHistory(*fleet, Interrupted), query, limit);
  const bool has_more = is_cut && records.size() > kRowsForPeople;
  if (has_more) records.pop_back();
  console.Result(FormatRecords(records, format));
  if (has_more) console.Note("there are older benchmarks; see more with --limit");
  if (records.empty() && format != Format::kJson) console.Note("the history has no such benchmark");
}

}  // namespace ferry::cli
