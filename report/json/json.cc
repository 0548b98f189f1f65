#include "report/json/json.h"

#include <cmath>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/gpu/out_of_memory.h"
#include "report/account_words.h"
#include "report/finding_words.h"
#include "report/gpu_words.h"
#include "report/text/text.h"
#include "report/web/embedded.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchemaVersion = 1;

struct Member {
  const char* key;
  mutable Json value;  // So that it can be moved out of an initializer list.
};

// Json's own constructor makes an array of each member, and copies all values whenever the object
// grows. The keys must differ.
Json Object(std::initializer_list<Member> members) {
  Json::object_t object;
  object.reserve(members.size());
  for (const Member& member : members) object.emplace_back(member.key, std::move(member.value));
  return Json(std::move(object));
}

Json Text(const std::string& bytes) { return ValidUtf8(bytes); }

// JSON has no NaN, and digits beyond these are noise.
Json Real(double value) { return std::isfinite(value) ? std::round(value * 1e4) / 1e4 : 0.0; }

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

template <typename T>
Json List(const std::vector<T>& items, Json (*convert)(const T&)) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(convert(item));
  return list;
}

Json FrameJson(const analysis::Frame& frame) {
  return Object({{"function", Text(frame.function)},
                 {"file", Text(frame.file)},
                 {"line", frame.line},
                 {"module", Text(frame.module)},
                 {"python", frame.python},
                 {"inlined", frame.inlined},
                 {"user", frame.user}});
}

Json SiteJson(const analysis::Site& site) {
  return Object({{"role", NameOf(site.role)},
                 {"file", Text(site.file)},
                 {"line", site.line},
                 {"function", Text(site.function)},
                 {"source", Text(site.source)},
                 {"stack", List(site.stack, FrameJson)},
                 {"scopes", List(site.scopes, Text)},
                 {"labels", List(site.labels, Text)}});
}

Json NodeJson(const analysis::Drawing::Node& node) {
  return Object({{"name", Text(node.name)}, {"block", node.is_block}});
}

Json EdgeJson(const analysis::Drawing::Edge& edge) {
  return Object(
      {{"from", edge.from}, {"to", edge.to}, {"label", Text(edge.label)}, {"cut", edge.cut}});
}

Json SnapshotJson(const analysis::SnapshotCost& snapshot) {
  return Object({{"moment", NameOf(snapshot.moment)},
                 {"whole_heap", snapshot.whole_heap},
                 {"cut_short", snapshot.cut_short},
                 {"objects", snapshot.objects},
                 {"seconds", Real(snapshot.seconds)}});
}

Json OmittedJson(const analysis::Finding::Omitted& omitted) {
  return Object({{"sites", omitted.sites},
                 {"holders", omitted.holders},
                 {"files", omitted.files},
                 {"tensors", omitted.tensors}});
}

Json FindingJson(const analysis::Finding& finding) {
  const analysis::Words words = WordsOf(finding);
  return Object({{"kind", NameOf(finding.kind)},
                 {"level", NameOf(finding.level)},
                 {"proven", finding.is_proven},
                 {"bytes", finding.bytes},
                 {"total_bytes", std::max(finding.total_bytes, finding.bytes)},
                 {"saves", finding.saving.bytes},
                 {"peak_before", finding.saving.peak_before},
                 {"next_peak",
                  finding.saving.next_peak ? SiteJson(*finding.saving.next_peak) : Json(nullptr)},
                 {"at_out_of_memory", finding.at_refusal},
                 {"memory", NameOf(finding.memory)},
                 {"count", finding.count},
                 {"seconds", Real(finding.seconds)},
                 {"at_peak", finding.at_peak},
                 {"detail", Text(words.detail)},
                 {"evidence", Text(words.evidence)},
                 {"advice", Text(words.advice)},
                 {"holders", List(finding.holders, Text)},
                 {"held_sides", HeldSides(finding)},
                 {"cut", Text(finding.cut)},
                 {"freed_by_cut", finding.freed_by_cut},
                 {"graph",
                  {{"nodes", List(finding.drawing.nodes, NodeJson)},
                   {"edges", List(finding.drawing.edges, EdgeJson)}}},
                 {"files", List(finding.files, Text)},
                 {"tensors", List(finding.tensors, Text)},
                 {"pids", finding.pids},
                 {"ranks", finding.ranks},
                 {"device", Text(finding.device)},
                 {"view_commit", finding.view_commit},
                 {"omitted", OmittedJson(finding.omitted)},
                 {"sites", List(finding.sites, SiteJson)}});
}

Json PeakJson(const analysis::Peak& peak) {
  return Object({{"total", peak.HostTotal()},
                 {"private", peak.private_bytes},
                 {"file", peak.file},
                 {"shared", peak.shared},
                 {"pinned", peak.pinned},
                 {"device", peak.device},
                 {"unattributed", peak.unattributed}});
}

Json SampleJson(const analysis::Sample& sample) {
  Json json = {{"seconds", Real(sample.seconds)}};
  json.update(PeakJson(sample.bytes));
  json.erase("unattributed");
  if (!sample.by_sort) return json;
  for (size_t sort = 0; sort < recording::kSorts; ++sort)
    json["account"][NameOf(static_cast<analysis::Sort>(sort))] = (*sample.by_sort)[sort];
  return json;
}

Json UsageJson(const analysis::Usage& usage) {
  return Object({{"rss", usage.rss}, {"uss", usage.uss}, {"pss", usage.pss}});
}

Json ProcessJson(const analysis::Process& process) {
  return Object({{"pid", process.pid},
                 {"parent", OrNull(process.parent)},
                 {"host", Text(process.host)},
                 {"rank", OrNull(process.rank)},
                 {"command", List(process.command, Text)},
                 {"blocks_seen", process.blocks_seen},
                 {"ending", NameOf(process.ending)},
                 {"peak", PeakJson(process.peak)},
                 {"commit", OrNull(process.commit)},
                 {"shim_bytes", process.shim_bytes},
                 {"snapshots", List(process.snapshots, SnapshotJson)},
                 {"label", Text(process.label)},
                 {"usage",
                  {{"base", UsageJson(process.base)},
                   {"peak", UsageJson(process.most)},
                   {"final", UsageJson(process.last)}}},
                 {"timeline", List(process.timeline, SampleJson)}});
}

Json HolderJson(const analysis::Holder& holder) {
  return Object({{"bytes", holder.bytes},
                 {"memory", NameOf(holder.memory)},
                 {"count", holder.count},
                 {"role", NameOf(holder.role)},
                 {"freed_by_dropping", holder.freed_by_dropping},
                 {"holders", List(holder.holders, Text)},
                 {"sites", List(holder.sites, SiteJson)}});
}

Json PartJson(const analysis::AccountRow::Part& part) {
  return Object({{"name", Text(part.name)}, {"bytes", part.bytes}});
}

Json AccountRowJson(const analysis::AccountRow& row, const std::string& title) {
  return Object(
      {{"what", NameOf(row.what)},
       {"title", Text(title)},
       {"bytes", row.bytes},
       {"memory", NameOf(row.memory)},
       {"role", NameOf(row.role)},
       {"name", Text(row.name)},
       {"detail", NameOf(row.detail)},
       {"imported", row.imported},
       {"estimated", row.estimated},
       {"folded", row.is_folded},
       {"count", row.count},
       {"pid", OrNull(row.pid)},
       {"process", Text(row.process)},
       {"holders", List(row.holders, Text)},
       {"holders_seconds", row.holders_seconds ? Real(*row.holders_seconds) : Json(nullptr)},
       {"parts", List(row.parts, PartJson)},
       {"sites", List(row.sites, SiteJson)}});
}

Json AccountJson(const std::vector<analysis::AccountRow>& account) {
  Json list = Json::array();
  for (const analysis::AccountRow& row : account)
    list.push_back(AccountRowJson(row, TitleOf(row, account)));
  return list;
}

Json WholeAccountJson(const analysis::Report& report) {
  Json list = AccountJson(report.account);
  for (const analysis::Device& device : report.devices) {
    for (Json& row : AccountJson(device.account)) {
      row.update({{"device", Text(device.name)}, {"host", Text(device.host)}});
      list.push_back(std::move(row));
    }
  }
  return list;
}

Json PinJson(const analysis::Fragmentation::Pin& pin) {
  return Object({{"keeps", pin.keeps},
                 {"segments", pin.segments},
                 {"bytes", pin.bytes},
                 {"holders", List(pin.holders, Text)},
                 {"site", SiteJson(pin.site)}});
}

Json StretchJson(const analysis::Fragmentation::Segment::Stretch& stretch) {
  return Object(
      {{"offset", stretch.offset}, {"bytes", stretch.bytes}, {"pin", OrNull(stretch.pin)}});
}

Json SegmentJson(const analysis::Fragmentation::Segment& segment) {
  return Object({{"bytes", segment.bytes},
                 {"free", segment.free},
                 {"tensors", List(segment.tensors, StretchJson)}});
}

Json FragmentationJson(const std::optional<analysis::Fragmentation>& fragmentation) {
  if (!fragmentation) return nullptr;
  return Object({{"free", fragmentation->free},
                 {"largest_free", fragmentation->largest_free},
                 {"split_up", fragmentation->split_up},
                 {"expandable_saves", OrNull(fragmentation->expandable_saves)},
                 {"text", DescribeFragmentation(*fragmentation)},
                 {"pins", List(fragmentation->pins, PinJson)},
                 {"segment_count", fragmentation->segment_count},
                 {"segments", List(fragmentation->segments, SegmentJson)}});
}

Json FileJson(const analysis::FileUse& file) {
  return Object({{"path", Text(file.path)},
                 {"format", Text(file.format)},
                 {"access", NameOf(file.access)},
                 {"size", file.size},
                 {"used", file.used},
                 {"mapped", file.mapped},
                 {"copied", file.copied},
                 {"view_commit", file.view_commit},
                 {"peak_ratio", Real(file.peak_ratio)},
                 {"notes", List(file.notes, Text)}});
}

Json CommitJson(const analysis::Commit& commit) {
  return Object({{"peak", commit.peak},
                 {"from_system", commit.from_system},
                 {"copy_on_write", commit.copy_on_write},
                 {"seconds", Real(commit.seconds)},
                 {"lines", List(commit.lines, HolderJson)}});
}

Json ScopeJson(const analysis::ScopeUse& scope) {
  return Object({{"name", Text(scope.name)},
                 {"blocks", scope.blocks},
                 {"allocated", scope.allocated},
                 {"at_peak", scope.at_peak}});
}

Json CoverageJson(const analysis::Coverage& row) {
  return Object({{"what", Text(row.what)}, {"observed", row.observed}, {"why", Text(row.why)}});
}

Json PolledJson(const analysis::Device::Polled& polled) {
  return Object({{"whole_device", polled.whole_device},
                 {"capacity", polled.capacity},
                 {"base", polled.base},
                 {"peak", polled.peak},
                 {"final", polled.last},
                 {"remainder", polled.remainder},
                 {"mean_utilisation", Real(polled.mean_utilisation)},
                 {"peak_utilisation", Real(polled.peak_utilisation)}});
}

Json KindsJson(const analysis::BytesByKind& kinds) {
  Json json = Json::object();
  for (const auto& [kind, bytes] : kinds) json[NameOf(kind)] = bytes;
  return json;
}

Json PinnedJson(const analysis::Device& pinned) {
  return Object({{"peak", pinned.peak},
                 {"cached", pinned.cached},
                 {"by_kind", KindsJson(pinned.by_kind)},
                 {"final", pinned.last},
                 {"final_by_kind", KindsJson(pinned.last_by_kind)}});
}

Json DeviceJson(const analysis::Device& device) {
  return Object(
      {{"name", Text(device.name)},
       {"host", Text(device.host)},
       {"model", Text(device.model)},
       {"uuid", Text(device.uuid)},
       {"peak", device.peak},
       {"peak_with_host", device.peak_with_host ? Json(*device.peak_with_host) : Json(nullptr)},
       {"in_tensors", device.in_tensors},
       {"cached", device.cached},
       {"split_up", device.split_up},
       {"workspaces", device.workspaces},
       {"fragmentation", FragmentationJson(device.fragmentation)},
       {"by_kind", KindsJson(device.by_kind)},
       {"final", device.last},
       {"final_by_kind", KindsJson(device.last_by_kind)},
       {"nvml", device.polled ? PolledJson(*device.polled) : Json(nullptr)}});
}

Json GraphSiteJson(const analysis::GraphSite& graphs) {
  return Object({{"site", SiteJson(graphs.site)},
                 {"device", Text(graphs.device)},
                 {"captures", graphs.captures},
                 {"live", graphs.live},
                 {"most_live", graphs.most_live},
                 {"replays", graphs.replays},
                 {"pool_bytes", graphs.pool_bytes},
                 {"static_bytes", graphs.static_bytes}});
}

Json OutOfMemoryJson(const analysis::Report& report) {
  if (!report.out_of_memory) return nullptr;
  const analysis::OutOfMemory& failure = *report.out_of_memory;
  return Object({{"device", Text(failure.device)},
                 {"pid", failure.pid},
                 {"seconds", Real(failure.seconds)},
                 {"requested", failure.requested},
                 {"in_use", failure.in_use},
                 {"cached", failure.cached},
                 {"free", failure.room ? Json(failure.room->free) : Json(nullptr)},
                 {"capacity", failure.room ? Json(failure.room->capacity) : Json(nullptr)},
                 {"lacking", failure.lacking},
                 {"count", failure.count},
                 {"advice", List(AdviceOnRefusal(report), Text)},
                 {"findings", analysis::FindingsThatMakeRoom(report)},
                 {"account", AccountJson(failure.account)},
                 {"fragmentation", FragmentationJson(failure.fragmentation)},
                 {"site", SiteJson(failure.site)},
                 {"holders", List(failure.holders, HolderJson)}});
}

Json RankJson(const analysis::RankPeak& rank) {
  return Object({{"rank", rank.rank},
                 {"host", Text(rank.host)},
                 {"peak", rank.peak},
                 {"differs", Text(rank.differs)}});
}

Json SegmentsJson(const analysis::Segments& segments) {
  return Object({{"made_by", List(segments.made_by, Text)},
                 {"received_by", List(segments.received_by, Text)},
                 {"count", segments.count},
                 {"bytes", segments.bytes},
                 {"most_at_once", segments.most_at_once},
                 {"pinned_bytes", segments.pinned_bytes},
                 {"holders", List(segments.holders, Text)},
                 {"sites", List(segments.sites, SiteJson)}});
}

Json UnfinishedJson(const analysis::Unfinished& process) {
  return Object({{"pid", process.pid},
                 {"host", Text(process.host)},
                 {"label", Text(process.label)},
                 {"state", NameOf(process.state)},
                 {"limit", process.limit},
                 {"live_blocks", process.live_blocks},
                 {"live_bytes", process.live_bytes},
                 {"live", List(process.live, HolderJson)},
                 {"holders", List(process.holders, HolderJson)},
                 {"snapshot_age", Real(process.snapshot_age)}});
}

Json UnwatchedJson(const analysis::Unwatched& process) {
  return Object({{"pid", process.pid},
                 {"host", Text(process.host)},
                 {"program", Text(process.program)},
                 {"peak", OrNull(process.peak)},
                 {"why", Text(process.why)}});
}

Json BlindSpotJson(const analysis::BlindSpot& spot) {
  return Object({{"hides", NameOf(spot.hides)},
                 {"bytes", OrNull(spot.bytes)},
                 {"pid", OrNull(spot.pid)},
                 {"why", Text(spot.why)}});
}

}  // namespace

Json JsonOf(const analysis::Report& report, uint64_t suppressed) {
  return Object(
      {{"schema", kSchemaVersion},
       {"generator", Generator()},
       {"command", List(report.command, Text)},
       {"exit", {{"code", OrNull(report.exit.code)}, {"signal", OrNull(report.exit.signal)}}},
       {"peak", PeakJson(report.peak)},
       {"peak_site", report.peak_site ? SiteJson(*report.peak_site) : Json(nullptr)},
       {"account", WholeAccountJson(report)},
       {"commit", report.commit ? CommitJson(*report.commit) : Json(nullptr)},
       {"processes", List(report.processes, ProcessJson)},
       {"findings", List(report.findings, FindingJson)},
       {"minor_findings", List(report.minor_findings, FindingJson)},
       {"suppressed", suppressed},
       {"holders", List(report.holders, HolderJson)},
       {"teardown_holders", List(report.teardown_holders, HolderJson)},
       {"files", List(report.files, FileJson)},
       {"scopes", List(report.scopes, ScopeJson)},
       {"coverage", List(report.coverage, CoverageJson)},
       {"unwatched", List(report.unwatched, UnwatchedJson)},
       {"blind_spots", List(report.blind_spots, BlindSpotJson)},
       {"timeline", List(report.timeline, SampleJson)},
       {"peak_seconds", Real(report.peak_seconds)},
       {"ranks", List(report.ranks, RankJson)},
       {"segments", List(report.segments, SegmentsJson)},
       {"unfinished", List(report.unfinished, UnfinishedJson)},
       {"devices", List(report.devices, DeviceJson)},
       {"pinned", report.pinned ? PinnedJson(*report.pinned) : Json(nullptr)},
       {"cuda_graphs", List(report.cuda_graphs, GraphSiteJson)},
       {"out_of_memory", OutOfMemoryJson(report)}});
}

std::string RenderJson(const Json& json) { return json.dump(1) + "\n"; }

std::string RenderJson(const analysis::Report& report, uint64_t suppressed) {
  return RenderJson(JsonOf(report, suppressed));
}

}  // namespace whoholds::report
