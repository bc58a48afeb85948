// Health and reflection. gRPC's own versions would answer callers who have no token.

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "proto/health.grpc.pb.h"
#include "proto/reflection.grpc.pb.h"
#include "proto/reflection_alpha.grpc.pb.h"
#include "rpc/grpc_guard.h"
#include "server/grpc_services.h"

namespace ferry {

// A FileDescriptorSet, from proto/CMakeLists.txt.
std::string_view ServiceDescriptors();

namespace {

namespace health = grpc::health::v1;
namespace reflection = grpc::reflection::v1;
using google::protobuf::FileDescriptor;

// The hub's services, as their .proto files describe them.
class Catalogue {
 public:
  Catalogue() {
    google::protobuf::FileDescriptorSet set;
    set.ParseFromString(std::string(ServiceDescriptors()));
    for (const auto& file : set.file()) {
      if (pool_.BuildFile(file) == nullptr) Bug("cannot describe %s", file.name());
      for (const auto& service : file.service()) {
        services_.push_back(file.package() + "." + service.name());
      }
    }
  }

  bool Serves(const std::string& service) const {
    return std::ranges::count(services_, service) != 0;
  }

  reflection::ServerReflectionResponse Answer(
      const reflection::ServerReflectionRequest& ask) const {
    reflection::ServerReflectionResponse reply;
    reply.set_valid_host(ask.host());
    *reply.mutable_original_request() = ask;
    const FileDescriptor* file = ask.has_file_by_filename()
                                     ? pool_.FindFileByName(ask.file_by_filename())
                                     : pool_.FindFileContainingSymbol(ask.file_containing_symbol());
    if (ask.has_list_services()) {
      for (const std::string& service : services_) {
        reply.mutable_list_services_response()->add_service()->set_name(service);
      }
    } else if (pool_.FindMessageTypeByName(ask.all_extension_numbers_of_type()) != nullptr) {
      reply.mutable_all_extension_numbers_response()->set_base_type_name(
          ask.all_extension_numbers_of_type());
    } else if (file != nullptr) {
      AddWithImports(file, *reply.mutable_file_descriptor_response());
    } else {
      reply.mutable_error_response()->set_error_code(grpc::NOT_FOUND);
      reply.mutable_error_response()->set_error_message("the hub has no such file or symbol");
    }
    return reply;
  }

 private:
  static void AddWithImports(const FileDescriptor* first,
                             reflection::FileDescriptorResponse& reply) {
    std::vector files = {first};
    for (size_t next = 0; next < files.size(); ++next) {
      google::protobuf::FileDescriptorProto description;
      files[next]->CopyTo(&description);
      reply.add_file_descriptor_proto(description.SerializeAsString());
      for (int i = 0; i < files[next]->dependency_count(); ++i) {
        const FileDescriptor* import = files[next]->dependency(i);
        if (std::ranges::count(files, import) == 0) files.push_back(import);
      }
    }
  }

  google::protobuf::DescriptorPool pool_;
  std::vector<std::string> services_;
};

// Runs a stream's `body`, and cancels the call if its token lapses.
template <typename Body>
grpc::Status WhileAdmitted(Access& access, grpc::ServerContext& context, const Body& body) {
  return Guarded(access, context, Need::kAnyRole, [&](const Caller& caller) {
    const Access::Watch watch(access, caller, [&](const absl::Status&) { context.TryCancel(); });
    body();
  });
}

template <typename Generated>
class Reflection : public Generated::Service {
 public:
  Reflection(Access& access, const Catalogue& catalogue) : access_(access), catalogue_(catalogue) {}

 private:
  grpc::Status ServerReflectionInfo(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<reflection::ServerReflectionResponse,
                               reflection::ServerReflectionRequest>* stream) override {
    return WhileAdmitted(access_, *context, [&] {
      reflection::ServerReflectionRequest request;
      while (OrThrow(ReadMessage(*stream, request)) && stream->Write(catalogue_.Answer(request))) {
      }
    });
  }

  Access& access_;
  const Catalogue& catalogue_;
};

class Health : public health::Health::Service {
 public:
  Health(Hub& hub, const Catalogue& catalogue) : hub_(hub), catalogue_(catalogue) {}

 private:
  using Reply = health::HealthCheckResponse;

  Reply::ServingStatus StatusOf(const std::string& service) const {
    if (!service.empty() && !catalogue_.Serves(service)) return Reply::SERVICE_UNKNOWN;
    return hub_.lifecycle.phase == Lifecycle::Phase::kServing ? Reply::SERVING : Reply::NOT_SERVING;
  }

  grpc::Status Check(grpc::ServerContext* context, const health::HealthCheckRequest* request,
                     Reply* reply) override {
    return Guarded(hub_.access, *context, Need::kAnyRole, [&](const Caller&) {
      reply->set_status(StatusOf(request->service()));
      if (reply->status() != Reply::SERVICE_UNKNOWN) return;
      throw Error(absl::StatusCode::kNotFound, "the hub has no such service");
    });
  }

  grpc::Status Watch(grpc::ServerContext* context, const health::HealthCheckRequest* request,
                     grpc::ServerWriter<Reply>* writer) override {
    return WhileAdmitted(hub_.access, *context, [&] {
      for (Reply reply; !context->IsCancelled(); absl::SleepFor(kCheckInterval)) {
        if (reply.status() == StatusOf(request->service())) continue;
        reply.set_status(StatusOf(request->service()));
        writer->Write(reply);
      }
    });
  }

  Hub& hub_;
  const Catalogue& catalogue_;
};

class StandardServices : public ExtraService {
 public:
  explicit StandardServices(Hub& hub)
      : health_(hub, catalogue_),
        reflection_(hub.access, catalogue_),
        alpha_(hub.access, catalogue_) {}

  void Register(grpc::ServerBuilder& builder) override {
    builder.RegisterService(&health_).RegisterService(&reflection_).RegisterService(&alpha_);
  }

 private:
  const Catalogue catalogue_;
  Health health_;
  Reflection<reflection::ServerReflection> reflection_;
  Reflection<grpc::reflection::v1alpha::ServerReflection> alpha_;
};

}  // namespace

std::unique_ptr<ExtraService> MakeStandardServices(Hub& hub) {
  return std::make_unique<StandardServices>(hub);
}

}  // namespace ferry
