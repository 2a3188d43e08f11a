//! Applies the config to a finding's severity.

use super::{
    Detector, Finding,
    statistic::{Statistic, TextFormat},
};
use topicdrift_config::TopicRules;
use topicdrift_model::{Kind, Severity};

/// `ignore` drops a finding, and `arithmetic` or `page` make it a page.
pub fn classify(mut finding: Finding, rules: &TopicRules) -> Option<Finding> {
    let Some(field) = &finding.field else { return Some(finding) };
    let found_in = finding.detector.segment().or(finding.segment.as_deref());
    let field_rules = rules.field(found_in, field);
    let is_unparseable =
        matches!(finding.detector, Detector::Series { statistic: Statistic::Format(TextFormat::Numeric), .. });
    let is_redeclared = finding.kind == Kind::SignatureChanged
        && ["data_type", "scale"]
            .iter()
            .any(|size| finding.baseline["signature"][size] != finding.observed["signature"][size]);
    let breaks_arithmetic = field_rules.arithmetic
        && (is_unparseable || is_redeclared || matches!(finding.kind, Kind::TypeChanged | Kind::UnitChanged));
    let takes_children = matches!(
        finding.kind,
        Kind::FieldRemoved | Kind::FieldRenamed | Kind::PresenceShifted | Kind::NullRateShifted | Kind::TypeChanged
    );
    let paged_inside = rules.paged_within(found_in, field).filter(|_| takes_children);
    if finding.severity >= Severity::Ticket && (breaks_arithmetic || field_rules.page || paged_inside.is_some()) {
        finding.severity = Severity::Page;
        finding.owners.extend(field_rules.owners.into_iter().chain(paged_inside.into_iter().flatten()));
    }
    let is_asserted = finding.severity == Severity::Page || matches!(finding.detector, Detector::Assertion(_));
    (is_asserted || !field_rules.ignore).then_some(finding)
}
