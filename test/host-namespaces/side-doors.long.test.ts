// Runs these tests again with `hostNamespaces`. The query makes it another module than the file itself.
import '../workloads/side-doors.test.ts?hostNamespaces';
