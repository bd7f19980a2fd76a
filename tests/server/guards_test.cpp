#include <gmock/gmock.h>

#include "server/client.h"

namespace isotone::server {
namespace {

using testing::HasSubstr;

TEST(Guards, ListenOnLoopbackByDefault) { EXPECT_TRUE(Server({.port = 0}).is_loopback()); }

TEST(Guards, TakeTheKeyInEitherHeader) {
  const TestServer server({.api_key = "secret"});
  for (const char* good : {"Authorization: Bearer secret\r\n", "authorization: bearer secret\r\n",
                           "Authorization: Bearer other\r\nX-Api-Key: secret\r\n"}) {
    EXPECT_EQ(server.get("/v1/models", good).status, 200) << good;
  }
  for (const char* bad : {"", "Authorization: Bearer\r\n", "Authorization: secret\r\n",
                          "x-api-key: secre\r\n", "x-api-key: secretsecret\r\n", "x-api-key: Secret\r\n"}) {
    EXPECT_EQ(server.get("/v1/models", bad).at("error.code"), "invalid_api_key") << bad;
  }
  EXPECT_EQ(server.get("/metrics").status, 401);
  EXPECT_EQ(server.post("/v1/messages", "{}").at("error.type"), "authentication_error");
  EXPECT_EQ(server.get("/health").status, 200);
}

TEST(Guards, ServeThePageWithoutTheKeyUnderAStrictPolicy) {
  Response page = TestServer({.api_key = "secret"}).get("/");
  EXPECT_THAT(page.body, HasSubstr("</html>"));
  EXPECT_EQ(page.headers["content-type"], "text/html; charset=utf-8");
  EXPECT_THAT(page.headers["content-security-policy"], HasSubstr("default-src 'self';"));
  EXPECT_THAT(page.headers["content-security-policy"], testing::Not(HasSubstr("unsafe")));
}

TEST(Guards, RefuseAHostNameThatCouldBeRebound) {
  const TestServer server({.hosts = {"Box.test"}});
  const auto status = [&](const std::string& host) {
    return server.get("/health", "Host: " + host + "\r\n").status;
  };
  for (const char* good :
       {"127.0.0.1:80", "LOCALHOST", "localhost:8080", "[::1]:8080", "[::1]", "box.test:1"}) {
    EXPECT_EQ(status(good), 200) << good;
  }
  for (const char* bad :
       {"other.test", "127.0.0.1.other.test", "localhost.other.test:80", "notlocalhost", "a.box.test"}) {
    EXPECT_EQ(status(bad), 403) << bad;
  }
}

TEST(Guards, RefuseOtherOrigins) {
  const TestServer server;
  for (const std::string origin : {"http://other.test", "null", "http://127.0.0.1:3000"}) {
    const Response response = server.post("/tokenize", "{}", "Origin: " + origin + "\r\n");
    EXPECT_EQ(response.status, 403) << origin;
    EXPECT_FALSE(response.headers.contains("access-control-allow-origin"));
  }
  EXPECT_EQ(server.get("/health", "Host: localhost:81\r\nOrigin: http://localhost:81\r\n").status, 200);
}

TEST(Guards, LetAnAllowedOriginAskFirstAndReadErrors) {
  const TestServer server({.api_key = "secret", .origins = {"https://app.test/"}});
  const std::string origin = "Origin: https://app.test\r\n";
  Response asked = server.exchange(
      request_text("OPTIONS", "/v1/messages", "", origin + "Access-Control-Request-Headers: x-api-key\r\n"));
  EXPECT_EQ(asked.status, 200);
  EXPECT_EQ(asked.headers["access-control-allow-headers"], "x-api-key");
  Response refused = server.post("/v1/messages", "{}", origin);
  EXPECT_EQ(refused.status, 401);
  EXPECT_EQ(refused.headers["access-control-allow-origin"], "https://app.test");
  EXPECT_EQ(server.get("/health", "Origin: https://app.test.other.test\r\n").status, 403);
}

}  // namespace
}  // namespace isotone::server
