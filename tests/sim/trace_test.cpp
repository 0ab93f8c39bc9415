#include "tests/support/assertions.h"
#include "tests/support/files/contact_lists.h"
#include "tests/support/files/scratch.h"

namespace starling::trace_test {
namespace {

Encounters trace(const std::string& content, const std::string& options = "", int devices = 0) {
  const Scratch folder;
  return encounters(
      text("{{kind: trace, path: {}, {}}}", folder.write("trace.csv", content), options),
      {.devices = devices});
}

std::string utf16(const std::string& ascii) {
  std::string wide = "\xFF\xFE";
  for (const char letter : ascii) wide += {letter, '\0'};
  return wide;
}

TEST(Trace, EveryOrdinaryFormGivesTheCleanResult) {
  const std::string clean = "time_start,time_end,client1,client2\n10,12.5,0,1\n11,20,1,2\n";
  const std::vector<std::string> forms{
      clean,
      gzipped(clean),
      utf16(clean),
      "\xEF\xBB\xBF" + clean,
      "Contacts, day 1\n\n" + clean + ",,,\n# done",
      "A;B;Start;End\r\n0;1;10;12,5\r\n1;2;11;20\r\n",
      "start\tduration\tnode 1\tnode 2\tnote\r10\t2.5\t0\t1\thi\r11\t9\t1\t2\t\r",
      "# a b start end\n  1 2   11 20\n0 1 10 12.5",
      ",time_start,time_end,client1,client2\n0,10,12.5,0.0,1.0\n1,11,20,1.0,2.0\n",
      "\"a\",\"b\",\"start (ms)\",\"end (ms)\"\n\"0\",\"1\",0,2500\n1,2,1e3,10000\n",
      "a,b,start,end\n0,1,2012-04-11T07:59:59,2012-04-11 08:00:01.5\n" +
          std::string("1,2,2012-04-11 08:00,2012-04-11T08:00:09\n"),
      "a,b,start,end\nann,bob,10,12.5\nbob,cy,11,20\n",
      "a,b,start,end\n9,10,10,12.5\n10,4000000000000,11,20\n",
      clean + "13,14,2,2\n"};
  for (const std::string& form : forms) {
    EXPECT_EQ(trace(form), (Encounters{meeting(0, 1, 0, 2.5), meeting(1, 2, 1, 10)})) << form;
  }
}

TEST(Trace, HeaderlessColumnsAreNeverGuessed) {
  EXPECT_TRUE(refuses([] { trace("0,1,1000,500\n"); }, {"trace.csv:1", "columns:"}));
  EXPECT_EQ(trace("0,1,1000,500\n", "columns: [a, b, start, duration], time_unit: ms"),
            Encounters{meeting(0, 1, 0, 0.5)});
}

TEST(Trace, APairsOverlapsMergeUnlessAskedNotTo) {
  const std::string rows = "a,b,start,end\n0,1,0,5\n1,0,3,8\n0,1,8,9\n0,1,10,10\n";
  EXPECT_EQ(trace(rows), (Encounters{meeting(0, 1, 0, 9), meeting(0, 1, 10, 10)}));
  EXPECT_EQ(trace(rows, "merge: false").size(), 4);
  EXPECT_EQ(trace(rows, "min_duration: 2s"), Encounters{meeting(0, 1, 0, 12)});
}

TEST(Trace, IdsAreKeptOnlyIfAllAreBelowTheCount) {
  const std::string rows = "a,b,start,end\n2,7,0,1\n";
  EXPECT_EQ(trace(rows, "", 8), Encounters{meeting(2, 7, 0, 1)});
  EXPECT_EQ(trace(rows, "", 7), Encounters{meeting(0, 1, 0, 1)});
  EXPECT_TRUE(refuses([&] { trace(rows, "", 1); }, {"names 2 devices"}));
}

TEST(Trace, DropsOutsidersAndRepeats) {
  EXPECT_EQ(trace("a,b,start,end\n0,99,0,1\n0,1,5,7\n", "max_id: 10, repeat: 2"),
            (Encounters{meeting(0, 1, 0, 2), meeting(0, 1, 2, 4)}));
}

TEST(Trace, BadRowsAreRefusedWithLineAndCause) {
  const auto row = [](const std::string& bad) {
    return [=] { trace("a,b,start,end\n0,1,0,1\n" + bad); };
  };
  EXPECT_TRUE(refuses(row("0,1,5,4\n"), {"trace.csv:3", "ends (4) before it starts (5)"}));
  EXPECT_TRUE(refuses(row("0,1,five,6\n"), {"trace.csv:3", "'five' is not a time"}));
  EXPECT_TRUE(refuses(row("0,1,5,5,6,5\n"), {"trace.csv:3", "6 cells"}));
  EXPECT_TRUE(refuses(row("0,1,5"), {"trace.csv:3", "3 cells"}));
  EXPECT_TRUE(refuses(row("0,,5,6\n"), {"trace.csv:3", "empty"}));
  EXPECT_TRUE(refuses([] { trace("start,end,a,b\n0,1,0,1\n#DIV/0!,6,0,1\n"); },
                      {"trace.csv:3", "#DIV/0!"}));
  EXPECT_TRUE(refuses(row("0,1,nan,6\n"), {"trace.csv:3"}));
  EXPECT_TRUE(refuses(row("0,1,01/02/2024,01/03/2024\n"), {"trace.csv:3", "not a time"}));
  EXPECT_TRUE(refuses(row("0,1,1334131149000,1334131149001\n"), {"time_unit"}));
  EXPECT_TRUE(refuses([] { trace("a;b;start;end\n0;1;1.000;2,5\n"); }, {"decimal mark"}));
  EXPECT_TRUE(refuses([] { trace(""); }, {"empty"}));
  EXPECT_TRUE(refuses([] { trace("\x80\x04\x95"); }, {"pickle", "read_pickle"}));
  EXPECT_TRUE(
      refuses([] { trace(gzipped("a,b,start,end\n0,1,0,1\n").substr(0, 25)); }, {"cut short"}));
}

}  // namespace
}  // namespace starling::trace_test
