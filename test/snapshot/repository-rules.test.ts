import { describe, expect, test } from 'vitest';
import { validateConfig } from '../../src/config/load.js';
import type { KubeObject } from '../../src/kube/object.js';
import { startProblemOf } from '../../src/release/snapshot/jobs/start-problem.js';
import { failureOf } from '../../src/release/snapshot/repository/failure.js';
import { exposureOf } from '../../src/release/snapshot/repository/secret.js';
import { parseSettings } from '../../src/release/snapshot/repository/settings.js';
import { aboutVolume } from '../../src/release/snapshot/volumes/volumes.js';
import { parseYaml } from '../../src/yaml/documents.js';

const VALID = { RESTIC_REPOSITORY: 'rest:https://me:hunter%402@backup.example.com/a', RESTIC_PASSWORD: 'swordfish' };

describe('a repository Secret', () => {
  test.each([
    [{ RESTIC_PASSWORD: ' \n' }, 'has no value for RESTIC_PASSWORD'],
    [{ RESTIC_REPOSITORY: '' }, 'has no value for RESTIC_REPOSITORY'],
    [{ RESTIC_REPOSITORY: '/backups' }, 'a local path'],
    [{ RESTIC_REPOSITORY: 'local:backups' }, 'a local path'],
    [{ RESTIC_REPOSITORY: 'sftp:me@backup.example.com:/a' }, 'does not support'],
    [{ RESTIC_REPOSITORY: 'rest:https://me:hunter/2@backup.example.com/' }, 'percent-encode'],
    [{ RESTIC_REPOSITORY: 'rest:https://me:hunter%@backup.example.com/' }, 'percent-encode'],
    [{ RESTIC_CACERT: '/etc/ca.crt' }, "store the file's content"],
    [{ RESTIC_PASSWORD_FILE: '/hunter' }, 'a Job cannot use'],
    [{ 'ca.crt': 'hunter' }, 'no name of an environment variable'],
  ])('with %j is refused without quoting a value', (data, message) => {
    const parse = () => parseSettings('the Secret', { ...VALID, ...data });
    expect(parse).toThrow(message);
    expect(parse).not.toThrow(/hunter|swordfish/);
  });

  test("has its values removed from restic's messages", () => {
    const settings = parseSettings('the Secret', { ...VALID, AWS_SECRET_ACCESS_KEY: 'a"b' });
    const message = `Fatal: Get "${VALID.RESTIC_REPOSITORY}?sig=signed": hunter@2 swordfish a"b`;
    expect(failureOf(settings, { exitCode: 1, stderr: JSON.stringify({ message }) }).detail).toBe(
      'Get "rest:https://***@backup.example.com/a": *** *** ***',
    );
  });

  test.each([
    [{}, {}, undefined],
    [{}, { 'vcsync.io/tenant': 'other' }, "the copy of a tenant's Secret"],
    [{ fromHost: { secrets: { mappings: { 'team-a/*': 'default/*' } } } }, {}, 'imports it'],
    [{ fromHost: { secret: { mappings: { 'team-a/repository': '*/x' } } } }, {}, 'imports it'],
    [{ fromHost: { secrets: { mappings: { 'team-a/pull': '*/x', 'shared/*': 'default/*' } } } }, {}, undefined],
    [
      { fromHost: { secrets: { mappings: { 'team-a/*': 'a/*' }, selector: { matchLabels: { a: 'b' } } } } },
      {},
      undefined,
    ],
    [{ toHost: { secrets: { naming: 'keep' } } }, {}, 'naming: keep'],
  ])('under the config %j, with the labels %j, is exposed by: %s', (settings, labels, exposure) => {
    const config = {
      apiVersion: 'vcsync.io/v1alpha1',
      kind: 'Config',
      tenants: [{ preset: 'workloads', name: 'team-a', hostNamespace: 'team-a', kubeconfig: 'a', ...settings }],
    };
    const [tenant] = validateConfig(parseYaml(JSON.stringify(config), 'config.yaml')[0]!).tenants;
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'team-a', name: 'repository', labels } };
    expect(exposureOf(secret, tenant!)).toEqual(exposure && expect.stringContaining(exposure));
  });
});

test("the error for a volume that cannot be written names --skip-volume with the tenant's name", () => {
  const error = failureOf(parseSettings('the Secret', VALID), { exitCode: 1, stderr: 'read-only file system' });
  const volume = {
    claim: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { namespace: 'team-a', name: 'data-shop-x' } },
    part: { resticId: '', bytes: 0, addedBytes: 0 },
    nameInTenant: { namespace: 'shop', name: 'data' },
  };
  expect(String(aboutVolume(error, volume))).toMatch(/read-only file system.*--skip-volume shop\/data /);
});

describe("a Job's Pod that has not started", () => {
  const objectWith = (fields: object): KubeObject => ({
    apiVersion: 'v1',
    kind: '',
    metadata: { name: 'a' },
    ...fields,
  });

  test('is reported with the message of the scheduler, until it has a node', () => {
    const podWith = (status: string) =>
      objectWith({ status: { conditions: [{ type: 'PodScheduled', status, message: 'unbound PVC' }] } });
    const events = [objectWith({ reason: 'FailedScheduling', message: 'unbound PVC' })];
    expect(startProblemOf(podWith('False'), events)?.message).toBe('it cannot be scheduled: unbound PVC');
    expect(startProblemOf(podWith('True'), events)).toBeUndefined();
  });

  test('is reported with the Event of a quota, which may be free again soon', () => {
    const problem = startProblemOf(undefined, [objectWith({ reason: 'FailedCreate', message: 'exceeded quota' })]);
    expect(problem?.message).toBe('FailedCreate: exceeded quota');
    expect(problem?.timeoutMs).toBeGreaterThan(0);
  });
});
