import type { Difference } from '../../compare/diff.js';
import type { Inquiry } from '../../kinds/inquiry.js';
import { tooDeepField } from '../../kube/nesting.js';
import type { KubeObject } from '../../kube/object.js';
import { Comparison, type Wanted } from './comparison.js';
import { decideUpdate } from './decide-update.js';
import type { Decision, Situation } from './decision.js';
import { nameHash } from '../names.js';
import type { Verdict } from '../record/record.js';
import { finishReplace, retire, survivors, terminating } from '../replace/replace-steps.js';
import { replacement } from '../replace/replacement.js';
import { rulesText } from '../replace/rules.js';
import { driftVerdict, notConverging, sameVerdict, tooDeepVerdict, verdict, fieldsOf } from './problems.js';

/** Given what is wanted and what is live, the least that must happen. Pure: what else it needs, it asks by probe. */
export function* decide(situation: Situation): Inquiry<Decision> {
  const { wanted, live, intent, policy } = situation;
  const refused = situation.verdicts.find(
    (earlier) => earlier.state === 'refused' && sameVerdict(earlier, refusedForGood(situation, '')),
  );
  if (refused) return { action: 'blocked', differences: [], verdicts: [refused] };
  if (!wanted) return yield* decideRemoval(situation);
  if (!live) return yield* decideCreate(situation, wanted);
  const decision = yield* decideExisting(situation, wanted, live);
  if (decision.action !== 'none' || !intent) return decision;
  if (policy.hold !== undefined) return held(policy.hold, 'delete');
  return yield* finishReplace(situation, live, intent, decision.verdicts);
}

/** For a refusal that no other decision could avoid. It stands until the object, what is wanted or a rule changes. */
export function refusedForGood({ wanted, live, policy, facts, intent }: Situation, message: string): Verdict {
  const { uid, generation, resourceVersion } = live?.metadata ?? {};
  const rules = rulesText(policy.rules, facts, policy.subject);
  const basis = nameHash(JSON.stringify([wanted?.fingerprint, uid, generation ?? resourceVersion, rules]));
  return verdict('refused', basis, intent?.fields ?? [], message);
}

function held(reason: string, what: 'delete' | 'overwrite', differences: readonly Difference[] = []): Decision {
  return { action: 'blocked', differences, verdicts: [verdict('held', what, fieldsOf(differences), reason)] };
}

function conflict({ policy }: Situation, live: KubeObject, message: string): Decision {
  const basis = [live.metadata.uid, policy.subject.uid].join(' ').trim();
  return {
    action: 'blocked',
    differences: [],
    verdicts: [verdict('conflict', basis, [], `the name ${live.metadata.name} is taken by ${message}`)],
  };
}

function* decideCreate(situation: Situation, wanted: Wanted): Inquiry<Decision> {
  const { refusal, intent } = situation;
  if (intent?.strategy === 'create-first' && intent.wanted !== wanted.fingerprint) {
    const old = (yield* survivors(situation)).findLast(({ metadata }) => !metadata.deletionTimestamp);
    if (old) return { action: 'fallBack', successorName: old.metadata.name, verdicts: [] };
  }
  if (!refusal) return { action: 'create', object: replacement(wanted, intent), verdicts: [] };
  // Admission goes on counting the deleted object, in a quota or as the default class, until its caches catch up.
  if (intent && refusal.code === 403)
    return { action: 'wait', wait: { reason: refusal.message, stage: 'admission' }, verdicts: [] };
  const fields = refusal.causes.flatMap(({ field }) => field ?? []);
  return {
    action: 'blocked',
    differences: [],
    verdicts: [verdict('refused', wanted.fingerprint, fields, refusal.message)],
  };
}

function* decideRemoval(situation: Situation): Inquiry<Decision> {
  const { live, policy, refusal } = situation;
  const old = (yield* survivors(situation)).find(({ metadata }) => !metadata.deletionTimestamp);
  if (old) {
    return policy.hold === undefined
      ? { action: 'finish', step: yield* retire(situation, old, 'Background'), verdicts: [] }
      : held(policy.hold, 'delete');
  }
  const claim = live && situation.claim(live);
  if (!live || (claim?.is !== 'ours' && claim?.is !== 'outlived') || live.metadata.deletionTimestamp)
    return { action: 'none', verdicts: [] };
  if (policy.hold !== undefined) return held(policy.hold, 'delete');
  const basis = `delete ${live.metadata.uid ?? ''}`;
  const refused = refusal
    ? verdict('refused', basis, [], refusal.message)
    : situation.verdicts.find((earlier) => earlier.basis === basis);
  return refused
    ? { action: 'blocked', differences: [], verdicts: [refused] }
    : { action: 'delete', live, verdicts: [] };
}

/** Whether an unmarked object differs by more than metadata that it lacks. */
function isUnequal({ policy, toEqual }: Situation, wanted: Wanted, live: KubeObject): boolean {
  const sections = Object.keys(live).filter((key) => key !== 'metadata' && key !== 'spec');
  const compare =
    policy.compare.style === 'copy'
      ? { ...policy.compare, whole: [...policy.compare.whole, ...sections.map((key) => [key])] }
      : policy.compare;
  return new Comparison(toEqual ? wanted.like(toEqual) : wanted, live, compare, false).differences.some(
    ({ steps, fields }) => steps[0] !== 'metadata' || fields.some(({ before }) => before !== undefined),
  );
}

function* decideExisting(situation: Situation, wanted: Wanted, live: KubeObject): Inquiry<Decision> {
  const { policy } = situation;
  const claim = situation.claim(live);
  if (claim.is === 'foreign') return conflict(situation, live, `an object of ${claim.owner}`);
  if (claim.is === 'unmarked') {
    if (policy.adopt === 'never')
      return conflict(situation, live, 'an object that is not ours; remove it, or adopt it');
    if (policy.adopt === 'ifEqual' && isUnequal(situation, wanted, live))
      return conflict(situation, live, 'an object that is not ours, and differs');
  }
  if (live.metadata.deletionTimestamp) return { action: 'wait', wait: terminating(live), verdicts: [] };

  const tooDeep = tooDeepField(live);
  if (tooDeep)
    return { action: 'blocked', differences: [], verdicts: [tooDeepVerdict(live, tooDeep, 'the live object')] };
  const comparison = new Comparison(wanted, live, policy.compare, claim.is !== 'unmarked');
  const hopeless = situation.verdicts.filter(
    (earlier) => earlier.state === 'notConverging' && sameVerdict(earlier, notConverging(live, wanted, earlier.fields)),
  );
  const open = comparison.differences.filter(
    (difference) =>
      difference.cause === 'source' ||
      !hopeless.some(({ fields }) => fieldsOf([difference]).every((field) => fields.includes(field))),
  );
  const reported =
    claim.is === 'unmarked' || policy.onDrift === 'revert' ? [] : open.filter(({ cause }) => cause === 'drift');
  const changes = reported.length > 0 ? open.filter(({ cause }) => cause === 'source') : open;
  const verdicts = reported.length > 0 ? [...hopeless, driftVerdict(live, wanted, reported)] : hopeless;
  if (changes.length === 0 && !comparison.patch([])) return { action: 'none', verdicts };
  if (policy.hold !== undefined) return held(policy.hold, 'overwrite', changes);
  const decision = yield* decideUpdate(situation, comparison, changes);
  return { ...decision, verdicts: [...decision.verdicts, ...verdicts] };
}
