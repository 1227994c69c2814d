import { expect, it } from 'vitest';
import { resolvePhase } from '../../src/bundle/hooks/chart-hooks.js';
import { hasDeletePolicy, inHookOrder } from '../../src/bundle/hooks/hook.js';
import { describeSkippedHooks, isAlreadyReported, skippedHooksOf } from '../../src/bundle/hooks/skipped.js';
import { InputProblemCollector } from '../../src/bundle/manifest/input-problems.js';
import { helmSchema } from '../../src/config/helm-schema.js';

function hook(kind: string, name: string, annotations: object = {}, group = ''): any {
  const plural = `${kind.toLowerCase()}s`;
  const metadata = { name, annotations: { 'helm.sh/hook': ' Pre-Install , test', ...annotations } };
  return {
    key: `${plural}/${name}`,
    resource: { group, version: 'v1', kind, plural },
    name: { name },
    object: { apiVersion: group ? `${group}/v1` : 'v1', kind, metadata },
    positionOf: () => ({ file: 'hook.yaml' }),
  };
}

it('sorts hooks by weight, kind and name, and reads an invalid weight as 0', () => {
  const weight = (text: string) => ({ 'helm.sh/hook-weight': text });
  const sorted = [
    hook('Job', 'z', weight('-5')),
    hook('ServiceAccount', 'z', weight('1.5')),
    hook('Job', 'a'),
    hook('Job', 'b', weight('first')),
    hook('Widget', 'a'),
    hook('Secret', 'z', weight('+2')),
    hook('Secret', 'a', weight('10')),
  ];
  expect(inHookOrder(sorted.toReversed())).toEqual(sorted);
});

it.each([
  ['ConfigMap', '', undefined, true],
  ['ConfigMap', '', 'hook-succeeded', false],
  ['ConfigMap', '', 'hook-succeeded, before-hook-creation', true],
  ['Namespace', '', 'before-hook-creation', false],
  ['PersistentVolumeClaim', '', undefined, false],
  ['CustomResourceDefinition', 'apiextensions.k8s.io', undefined, false],
])('a %s hook of the group "%s" with the policy %s is deleted before it runs again: %s', (kind, group, policy, is) => {
  const one = hook(kind, 'a', { 'helm.sh/hook-delete-policy': policy }, group);
  expect(hasDeletePolicy(one, 'before-hook-creation')).toBe(is);
});

it('rejects a hook that is also a manifest, and more than 200 hooks of one type', async () => {
  const problems = new InputProblemCollector(() => undefined);
  const resolve = async (hooks: any[], manifests: any[]) =>
    resolvePhase('pre-install', { hooks, manifests }, async (some) => Promise.resolve(some as any), problems);
  await resolve([hook('Job', 'a')], [hook('Job', 'a')]);
  expect(() => problems.throwSummary()).toThrow('Job a is both a pre-install hook and an ordinary manifest');
  await expect(resolve(Array(201).fill(hook('Job', 'a')), [])).rejects.toThrow('more than 200 pre-install hooks');
});

it('names at most 20 skipped hooks in the history', () => {
  const found = Array(25).fill({ kind: 'Job', name: 'x'.repeat(5000), skippedTypes: ['test'] });
  expect(describeSkippedHooks(skippedHooksOf(found)!)).toMatch(/: (Job x{100} \(test\),? ){20}and 5 more$/);
});

it('reports skipped hooks again for a new type, but not for a new random name', () => {
  const skipped = (name: string, type: string) =>
    skippedHooksOf([{ kind: 'Pod', namespace: undefined, name, skippedTypes: [type] }])!;
  expect(isAlreadyReported(skipped('test-abc', 'test'), skipped('test-xyz', 'test'))).toBe(true);
  expect(isAlreadyReported(skipped('a', 'pre-install'), skipped('a', 'test'))).toBe(false);
  expect(isAlreadyReported(skipped('a', 'test'), undefined)).toBe(false);
});

it('adds no key to the settings of a released config, so its spec keeps its digest', () => {
  expect(Object.keys(helmSchema.parse({}))).toEqual(['values', 'valuesFiles', 'apiVersions']);
});
