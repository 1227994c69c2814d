import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';

const directory = mkdtempSync(join(tmpdir(), 'vcsync-rules-'));
afterAll(() => rmSync(directory, { recursive: true }));

const HEAD = `apiVersion: vcsync.io/v1alpha1
kind: Config
host: { kubeconfig: absent.kubeconfig }
tenants:
  - { name: team-a, kubeconfig: absent.kubeconfig, hostNamespace: team-a, preset: none, toHost: { secrets: true } }
`;

/** The first rule is on line 7. There is no kubeconfig, so no cluster is reached whatever the rules are. */
async function plan(list: string, ...rules: string[]) {
  const file = join(directory, 'vcsync.yaml');
  writeFileSync(file, `${HEAD}${list}:\n${rules.map((rule) => `  - ${rule}\n`).join('')}`);
  return vcsync(['plan', '-c', file]);
}

const rule = (match: string, rest = 'recreate') => `{ match: { ${match} }, strategy: ${rest} }`;

describe('a rule is refused, with its file and line, when it', () => {
  it.each([
    ['misspells a built-in kind', rule('kind: StorageClas'), 'did you mean "StorageClass"?'],
    ['has a kind in another case', rule('kind: Statefulset'), 'did you mean "StatefulSet"?'],
    ['names a resource', rule('kind: storageclasses.storage.k8s.io'), 'did you mean "StorageClass"?'],
    ['uses a short name', rule('kind: pvc'), 'write it as a manifest does'],
    ['has the wrong group', rule('group: apps, kind: Job'), 'Job is in the group "batch"'],
    ['spells out the core group', rule('group: core, kind: Secret'), 'the core group is ""'],
    ['names no tenant that there is', rule('tenant: "team-b*"'), 'the tenants are team-a'],
    ['names a bundle where there is none', rule('bundle: base'), 'there is no bundle here'],
    ['puts the namespace in the name', rule('name: shop/web'), 'no name holds a slash'],
    ['gives a class a namespace', rule('kind: StorageClass, namespace: shop'), 'has no namespace'],
    [
      'has a selector that nothing passes',
      rule('selector: { matchLabels: { a: b }, matchExpressions: [{ key: a, operator: DoesNotExist }] }'),
      'no labels can pass',
    ],
    ['leaves out spec', rule('kind: StatefulSet, fields: [selector]'), 'as in spec.selector'],
    ['adds spec', rule('kind: StorageClass, fields: [spec.parameters]'), 'as in provisioner'],
    ['renames a Secret', rule('kind: Secret', 'create-first'), 'a hash of its values'],
    ['orphans what owns nothing', rule('kind: StorageClass', 'orphan'), 'use recreate'],
    ['allows the loss of any data', rule('', 'recreate, allowDataLoss: true'), 'names the kind'],
    ["has another strategy's consent", rule('kind: StatefulSet', 'recreate, allowPodRestart: true'), 'orphan only'],
  ])('%s', async (_, text, why) => {
    const { status, stderr } = await plan('replaceRules', text);
    expect(status).toBe(2);
    expect(stderr).toMatch(/vcsync\.yaml:7\b.* replaceRules\[0\]/);
    expect(stderr).toContain(why);
  });

  it('declares a field of a misspelled kind immutable', async () => {
    const { status, stderr } = await plan('immutableFields', '{ kind: Servcie, fields: [spec.type] }');
    expect([status, stderr]).toEqual([2, expect.stringMatching(/vcsync\.yaml:7\b.*did you mean "Service"/)]);
  });
});

it('a rule after one that always matches first is taken', async () => {
  const { stderr } = await plan('replaceRules', rule('kind: Service'), rule('kind: Service, name: web', 'block'));
  expect(stderr).toContain('absent.kubeconfig');
  expect(stderr).not.toContain('replaceRules');
});

it("a rule for a custom kind is taken, and with its group even where the name is close to a built-in kind's", async () => {
  const { stderr } = await plan(
    'replaceRules',
    ...[
      'CronTab',
      'Database',
      'Pool',
      'Device',
      'StorageClaim',
      'SealedSecret',
      'ClusterIssuer',
      'Ingress',
      'CloneSet',
    ].map((kind) => rule(`kind: ${kind}, namespace: shop`)),
    ...['Secrets', 'widget', 'My-Kind', 'StorageClass'].map((kind) =>
      rule(`group: example.io, kind: ${kind}, namespace: shop`),
    ),
    rule('group: batch.volcano.sh, kind: Job, fields: [status.x]', 'orphan'),
    rule('group: gateway.networking.k8s.io, kind: GatewayClass'),
    rule('kind: Service, fields: [spec.clusterIP]'),
    rule('kind: Service', 'block'),
  );
  expect(stderr).toContain('absent.kubeconfig');
  expect(stderr).not.toContain('replaceRules');
});
