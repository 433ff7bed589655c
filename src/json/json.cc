#include "json/json.h"

#include <nlohmann/json.hpp>

namespace burnish {

struct Json::Value {
  nlohmann::json json;
};

Json::Json() : value_(std::make_shared<Value>()) {}
Json::Json(bool value) : Json() { value_->json = value; }
Json::Json(long value) : Json() { value_->json = value; }
Json::Json(unsigned long value) : Json() { value_->json = value; }
Json::Json(double value) : Json() { value_->json = value; }
Json::Json(const std::string& value) : Json() { value_->json = value; }

Json Json::array() {
  Json result;
  result.value_->json = nlohmann::json::array();
  return result;
}

Json Json::object(const Members& members) {
  Json result;
  result.value_->json = nlohmann::json::object();
  for (const auto& [name, member] : members) result.set(name, member);
  return result;
}

void Json::append(const Json& item) { value_->json.push_back(item.value_->json); }

void Json::set(const std::string& name, const Json& member) { value_->json[name] = member.value_->json; }

std::string Json::text() const {
  return value_->json.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

}  // namespace burnish
