// The JSON that `--json` prints of served models.

#pragma once

#include <string>

#include "client/serving/load.h"
#include "proto/model_service.pb.h"

namespace ferry {

std::string ModelJson(const proto::ServedModel& model);
std::string ModelsJson(const proto::ModelList& list);
std::string LoadJson(const LoadPlan& plan, const LoadResult& result);

}  // namespace ferry
