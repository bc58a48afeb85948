// The JSON that `--json` prints of devices, jobs and tokens.

#pragma once

#include <string>

#include "proto/token_service.pb.h"
#include "rpc/remote.h"

namespace ferry {

std::string DevicesJson(const DeviceList& list);
std::string JobsJson(const proto::JobList& list);
std::string TokensJson(const proto::TokenList& list);
std::string NewTokenJson(const proto::CreateTokenReply& made);

}  // namespace ferry
