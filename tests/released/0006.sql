BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0006');
CREATE TABLE attempt (
	sweep_id INTEGER NOT NULL, 
	"index" INTEGER NOT NULL, 
	job BIGINT NOT NULL, 
	live BOOLEAN NOT NULL, 
	cause VARCHAR(32), 
	exit_code INTEGER, 
	exit_signal INTEGER, 
	started_at FLOAT, 
	ended_at FLOAT, "row" JSON, leftovers JSON, 
	PRIMARY KEY (sweep_id, "index", job), 
	FOREIGN KEY(job) REFERENCES job (id), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
)
 WITHOUT ROWID

;
INSERT INTO "attempt" VALUES(1,0,3,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(1,1,4,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(1,2,5,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(1,3,6,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(1,4,7,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(1,5,8,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(1,6,9,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "attempt" VALUES(1,7,10,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE avoided_host (
	sweep_id INTEGER NOT NULL, 
	host VARCHAR NOT NULL, 
	until FLOAT NOT NULL, 
	reason VARCHAR NOT NULL, 
	PRIMARY KEY (sweep_id, host), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
);
CREATE TABLE counter (
	name VARCHAR NOT NULL, 
	sweep VARCHAR NOT NULL, 
	labels VARCHAR NOT NULL, 
	value FLOAT NOT NULL, 
	PRIMARY KEY (name, sweep, labels)
);
INSERT INTO "counter" VALUES('htco_transitions_total','','{"state": "idle", "user": "bea"}',2.0);
INSERT INTO "counter" VALUES('htco_transitions_total','scan','{"state": "idle", "user": "tester"}',9.0);
INSERT INTO "counter" VALUES('htco_transitions_total','scan','{"state": "running", "user": "tester"}',6.0);
INSERT INTO "counter" VALUES('htco_wait_seconds_bucket','scan','{"le": "10", "user": "tester"}',6.0);
INSERT INTO "counter" VALUES('htco_wait_seconds_sum','scan','{"user": "tester"}',30.0);
INSERT INTO "counter" VALUES('htco_requested_core_seconds_total','','{"user": "tester"}',4210.0);
INSERT INTO "counter" VALUES('htco_transitions_total','scan','{"state": "done", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_outcomes_total','scan','{"outcome": "done", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_run_seconds_bucket','scan','{"le": "900", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_run_seconds_sum','scan','{"user": "tester"}',1400.0);
INSERT INTO "counter" VALUES('htco_transitions_total','scan','{"state": "failed", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_outcomes_total','scan','{"outcome": "failed", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_evictions_total','scan','{"user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_transitions_total','scan','{"state": "held", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_retries_total','scan','{"cause": "transient_hold", "user": "tester"}',1.0);
CREATE TABLE event_log (
	id INTEGER NOT NULL, 
	schedd VARCHAR NOT NULL, 
	path VARCHAR NOT NULL, 
	"offset" BIGINT NOT NULL, 
	fingerprint VARCHAR NOT NULL, 
	intact BOOLEAN NOT NULL, wall_time FLOAT, utc_offset FLOAT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(schedd) REFERENCES schedd (name)
);
INSERT INTO "event_log" VALUES(1,'fake','FOLDER/home/schedds/fake/01bea93b72c8f59f.log',3283,'19e10796dcca74bd',1,1798584300.0,32400.0);
CREATE TABLE feed (
	user VARCHAR NOT NULL, 
	service VARCHAR NOT NULL, 
	version VARCHAR NOT NULL, 
	modified_at FLOAT NOT NULL, 
	heard_at FLOAT NOT NULL, 
	is_silent BOOLEAN NOT NULL, 
	counted JSON NOT NULL, 
	head JSON, 
	jobs VARCHAR, 
	PRIMARY KEY (user, service)
);
CREATE TABLE history_state (
	schedd VARCHAR NOT NULL, 
	cursor JSON, 
	read_at FLOAT, 
	error VARCHAR, 
	started_at FLOAT NOT NULL, 
	complete_since FLOAT NOT NULL, 
	not_before FLOAT NOT NULL, 
	accrued_at FLOAT NOT NULL, 
	is_disabled BOOLEAN NOT NULL, 
	most_records INTEGER NOT NULL, 
	PRIMARY KEY (schedd), 
	FOREIGN KEY(schedd) REFERENCES schedd (name)
);
INSERT INTO "history_state" VALUES('fake','[[2, 1, 1798551195], [2, 0, 1798551195]]',1798551905.0,NULL,1798551195.0,0.0,1798551908.0,1798551900.0,0,50000);
CREATE TABLE item (
	sweep_id INTEGER NOT NULL, 
	"index" INTEGER NOT NULL, 
	rank FLOAT NOT NULL, 
	waits BOOLEAN DEFAULT 0 NOT NULL, 
	alone BOOLEAN DEFAULT 0 NOT NULL, 
	"row" JSON NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	cause VARCHAR(32), 
	reason VARCHAR, 
	not_before FLOAT, 
	changes JSON, 
	spent JSON, 
	avoid JSON, struck_after FLOAT, revision INTEGER, dropped BOOLEAN DEFAULT 0 NOT NULL, cancel_asked BOOLEAN DEFAULT 0 NOT NULL, added BOOLEAN DEFAULT 0 NOT NULL, rewritten BOOLEAN DEFAULT 0 NOT NULL, done_by BIGINT, basis VARCHAR, 
	PRIMARY KEY (sweep_id, "index"), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
)
 WITHOUT ROWID

;
INSERT INTO "item" VALUES(1,0,0.0,0,0,'{"params":{"n":"0"}}','done',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2,0,0,0,0,3,NULL);
INSERT INTO "item" VALUES(1,1,1.0,0,0,'{"params":{"n":"1"}}','failed','exit_code','exit code 3',NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,2,2.0,0,0,'{"params":{"n":"2"}}','idle','evicted',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,3,3.0,0,0,'{"params":{"n":"3"}}','held','transient_hold','Transfer input files failure (hold 13/110)',NULL,NULL,'{"holds": 1}',NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,4,4.0,0,0,'{"params":{"n":"4"}}','running',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,5,5.0,0,0,'{"params":{"n":"5"}}','running',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,6,6.0,0,0,'{"params":{"n":"6"}}','idle',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,7,7.0,0,0,'{"params":{"n":"7"}}','idle',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,8,8.0,0,0,'{"params":{"n":"8"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,9,9.0,0,0,'{"params":{"n":"9"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,10,10.0,0,0,'{"params":{"n":"10"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(1,11,11.0,0,0,'{"params":{"n":"11"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
INSERT INTO "item" VALUES(2,0,0.0,1,0,'{"params":{"n":"0"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0,0,NULL,NULL);
CREATE TABLE item_count (
	sweep_id INTEGER NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	count INTEGER NOT NULL, 
	PRIMARY KEY (sweep_id, state), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
);
INSERT INTO "item_count" VALUES(1,'pending',4);
INSERT INTO "item_count" VALUES(2,'pending',1);
INSERT INTO "item_count" VALUES(1,'idle',3);
INSERT INTO "item_count" VALUES(1,'running',2);
INSERT INTO "item_count" VALUES(1,'held',1);
INSERT INTO "item_count" VALUES(1,'done',1);
INSERT INTO "item_count" VALUES(1,'failed',1);
CREATE TABLE "job" (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	schedd VARCHAR NOT NULL, 
	sweep_id INTEGER, 
	token VARCHAR, 
	event_log_id INTEGER, 
	cluster INTEGER, 
	proc INTEGER, 
	bundled BOOLEAN NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	cause VARCHAR(32), 
	reason VARCHAR, 
	exit_code INTEGER, 
	exit_signal INTEGER, 
	host VARCHAR, 
	starts INTEGER NOT NULL, 
	evictions INTEGER NOT NULL, 
	evicted_seconds FLOAT NOT NULL, 
	submitted_at FLOAT NOT NULL, 
	started_at FLOAT, 
	changed_at FLOAT NOT NULL, 
	ended_at FLOAT, 
	request_cpus BIGINT, 
	request_gpus BIGINT, 
	request_memory_mib BIGINT, 
	request_disk_kib BIGINT, 
	user VARCHAR NOT NULL, 
	batch_name VARCHAR, 
	command VARCHAR, 
	trace JSON, 
	mark VARCHAR, 
	needs_edit BOOLEAN NOT NULL, 
	"order" JSON, 
	care VARCHAR(32) DEFAULT 'closed' NOT NULL, 
	revision INTEGER, 
	results JSON, recall VARCHAR(32), stamped_sweep VARCHAR, stamped_item BIGINT, spooled BOOLEAN DEFAULT 0 NOT NULL, launch VARCHAR(32), 
	FOREIGN KEY(schedd) REFERENCES schedd (name), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
);
INSERT INTO "job" VALUES(1,'fake',NULL,NULL,NULL,1,0,0,'idle',NULL,NULL,NULL,NULL,NULL,0,0,0.0,1798551190.0,NULL,1798551190.0,NULL,NULL,NULL,NULL,NULL,'bea',NULL,NULL,'{}','1 1798551190 0 0 0 None None None None None',0,NULL,'followed',NULL,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "job" VALUES(2,'fake',NULL,NULL,NULL,1,1,0,'idle',NULL,NULL,NULL,NULL,NULL,0,0,0.0,1798551190.0,NULL,1798551190.0,NULL,NULL,NULL,NULL,NULL,'bea',NULL,NULL,'{}','1 1798551190 0 0 0 None None None None None',0,NULL,'followed',NULL,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "job" VALUES(3,'fake',1,NULL,NULL,2,0,0,'done',NULL,NULL,0,NULL,'node7',1,0,0.0,1798551195.0,1798551200.0,1798551900.0,1798551900.0,1,NULL,128,1024,'tester',NULL,NULL,NULL,NULL,0,NULL,'closed',2,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "job" VALUES(4,'fake',1,NULL,NULL,2,1,0,'failed','exit_code','exit code 3',3,NULL,'node7',1,0,0.0,1798551195.0,1798551200.0,1798551900.0,1798551900.0,1,NULL,128,1024,'tester',NULL,NULL,NULL,NULL,0,NULL,'closed',2,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "job" VALUES(5,'fake',1,'35d89930f8e838e0d65924a6.2',1,2,2,0,'idle','evicted',NULL,NULL,NULL,'node7',1,1,700.0,1798551195.0,1798551200.0,1798551900.0,NULL,1,NULL,128,1024,'tester',NULL,NULL,'{"tries": 1, "vacated_at": 1798551900.0, "setback": "evicted", "submit_logged": true, "logged_starts": 1, "troubled_hosts": ["node7"]}','1 1798551900 1 1 0 1798551900.0 None 128 1024 700.0',0,NULL,'followed',2,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "job" VALUES(6,'fake',1,'35d89930f8e838e0d65924a6.3',1,2,3,0,'held','transient_hold','Transfer input files failure (hold 13/110)',NULL,NULL,'node7',1,0,0.0,1798551195.0,1798551200.0,1798551900.0,NULL,1,NULL,128,1024,'tester',NULL,NULL,'{"hold": [13, 110, "Transfer input files failure"], "logged_hold": [13, 110, "Transfer input files failure"], "logged_hold_at": 1798551900, "hold_is_told": true, "holds": 1, "tries": 1, "vacated_at": 1798551900.0, "struck_after": 700.0, "submit_logged": true, "logged_starts": 1, "troubled_hosts": ["node7"]}','3 1798551900 1 1 1 1798551900.0 None 128 1024 700.0',0,'{"action": "release", "cause": "transient_hold", "reason": "Transfer input files failure (hold 13/110); retry 1 of 3", "guard": "held", "due": 1798551920.0, "memory_mib": null, "disk_kib": null, "split": false, "sent_at": null}','ordered',2,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "job" VALUES(7,'fake',1,'35d89930f8e838e0d65924a6.4',1,2,4,0,'running',NULL,NULL,NULL,NULL,'node7',1,0,0.0,1798551195.0,1798551200.0,1798551200.0,NULL,1,NULL,128,1024,'tester',NULL,NULL,'{"tries": 1, "executing": true, "submit_logged": true, "logged_starts": 1, "has_reported": true}','2 1798551200 1 1 0 None None 128 1024 0',0,NULL,'followed',2,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "job" VALUES(8,'fake',1,'35d89930f8e838e0d65924a6.5',1,2,5,0,'running',NULL,NULL,NULL,NULL,'node7',1,0,0.0,1798551195.0,1798551200.0,1798551200.0,NULL,1,NULL,128,1024,'tester',NULL,NULL,'{"tries": 1, "executing": true, "submit_logged": true, "logged_starts": 1, "has_reported": true}','2 1798551200 1 1 0 None None 128 1024 0',0,NULL,'followed',2,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "job" VALUES(9,'fake',1,'35d89930f8e8c4bbcc9f1a07.0',1,3,0,0,'idle',NULL,NULL,NULL,NULL,NULL,0,0,0.0,1798551905.0,NULL,1798551905.0,NULL,NULL,NULL,NULL,NULL,'tester',NULL,NULL,NULL,NULL,0,NULL,'followed',2,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "job" VALUES(10,'fake',1,'35d89930f8e8c4bbcc9f1a07.1',1,3,1,0,'idle',NULL,NULL,NULL,NULL,NULL,0,0,0.0,1798551905.0,NULL,1798551905.0,NULL,NULL,NULL,NULL,NULL,'tester',NULL,NULL,NULL,NULL,0,NULL,'followed',2,NULL,NULL,NULL,NULL,0,NULL);
CREATE TABLE ledger_line (
	start BIGINT NOT NULL, 
	user VARCHAR NOT NULL, 
	"group" VARCHAR NOT NULL, 
	sweep VARCHAR NOT NULL, 
	host VARCHAR NOT NULL, 
	jobs FLOAT NOT NULL, 
	failed FLOAT NOT NULL, 
	evictions FLOAT NOT NULL, 
	seconds FLOAT NOT NULL, 
	core_seconds FLOAT NOT NULL, 
	used_core_seconds FLOAT NOT NULL, 
	gpu_seconds FLOAT NOT NULL, 
	used_gpu_seconds FLOAT NOT NULL, 
	measured_gpu_seconds FLOAT NOT NULL, 
	gb_seconds FLOAT NOT NULL, 
	used_gb_seconds FLOAT NOT NULL, 
	PRIMARY KEY (start, user, "group", sweep, host)
);
INSERT INTO "ledger_line" VALUES(1798549200,'tester','','scan','',2.0,1.0,1.0,4210.0,4210.0,0.0,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "ledger_line" VALUES(1798549200,'','','','node7',2.0,1.0,1.0,4210.0,4210.0,0.0,0.0,0.0,0.0,0.0,0.0);
CREATE TABLE member_sweep (
	user VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	seen_at FLOAT NOT NULL, 
	PRIMARY KEY (user, name)
);
CREATE TABLE meter (
	schedd VARCHAR NOT NULL, 
	cluster INTEGER NOT NULL, 
	proc INTEGER NOT NULL, 
	submitted_at BIGINT NOT NULL, 
	updated_at FLOAT NOT NULL, 
	meter JSON NOT NULL, 
	PRIMARY KEY (schedd, cluster, proc, submitted_at)
);
INSERT INTO "meter" VALUES('fake',2,0,1798551195,1798551905.0,'{"reading": {"account": ["tester", "", "scan"], "host": "node7", "spent": [700.0, 700.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798551900.0, "outcome": "done", "is_record": true}, "charged": [1.0, 0.0, 0.0, 700.0, 700.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',2,1,1798551195,1798551905.0,'{"reading": {"account": ["tester", "", "scan"], "host": "node7", "spent": [700.0, 700.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798551900.0, "outcome": "failed", "is_record": true}, "charged": [1.0, 1.0, 0.0, 700.0, 700.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',2,2,1798551195,1798551905.0,'{"reading": {"account": ["tester", "", "scan"], "host": "node7", "spent": [700.0, 700.0, null, 1, 1, 0, 0, 0, 0, null], "since": 1798551900.0, "outcome": null, "is_record": false}, "charged": [0.0, 0.0, 1.0, 700.0, 700.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',2,3,1798551195,1798551905.0,'{"reading": {"account": ["tester", "", "scan"], "host": "node7", "spent": [700.0, 700.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798551900.0, "outcome": null, "is_record": false}, "charged": [0.0, 0.0, 0.0, 700.0, 700.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',2,4,1798551195,1798551905.0,'{"reading": {"account": ["tester", "", "scan"], "host": "node7", "spent": [0, 0, 1798551200.0, 0, 1, 0, 0, 0, 0, null], "since": 1798551200.0, "outcome": null, "is_record": false}, "charged": [0.0, 0.0, 0.0, 705.0, 705.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',2,5,1798551195,1798551905.0,'{"reading": {"account": ["tester", "", "scan"], "host": "node7", "spent": [0, 0, 1798551200.0, 0, 1, 0, 0, 0, 0, null], "since": 1798551200.0, "outcome": null, "is_record": false}, "charged": [0.0, 0.0, 0.0, 705.0, 705.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
CREATE TABLE notice (
	id INTEGER NOT NULL, 
	schedd VARCHAR NOT NULL, 
	folder VARCHAR NOT NULL, 
	command VARCHAR, 
	url VARCHAR, 
	message JSON NOT NULL, 
	tries INTEGER NOT NULL, 
	not_before FLOAT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(schedd) REFERENCES schedd (name)
);
CREATE TABLE review (
	id INTEGER NOT NULL, 
	findings JSON NOT NULL, 
	accounting JSON NOT NULL, 
	refusals JSON NOT NULL, 
	folder_error VARCHAR, 
	PRIMARY KEY (id)
);
INSERT INTO "review" VALUES(1,'{"failing": [[["tester", "scan", ""], 1, 1]], "bad_hosts": {}, "troubled_hosts": {"node7": [2, 1, 1]}}','{"quotas": [], "shares": []}','[]',NULL);
CREATE TABLE revision (
	id INTEGER NOT NULL, 
	sweep_id INTEGER NOT NULL, 
	digest VARCHAR NOT NULL, 
	description JSON NOT NULL, 
	changes JSON NOT NULL, expect JSON, programs JSON, created_at FLOAT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
);
INSERT INTO "revision" VALUES(1,1,'256b643d96291095100580749f3505f98d60140e828e551bc58e81c3049b79cb','{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128", "output": "out.$(n)"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null}','{"allowed_job_duration": "3600"}','[]','{}',1798551195.0);
INSERT INTO "revision" VALUES(2,1,'3b480117ecadcf3982f55e1da12e209ad13295301f82346111c3baf5748ad2fc','{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128", "output": "out.$(n)"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null}','{"allowed_job_duration": "3600"}','[]','{"/bin/true": "c79bf44242829108e323378531f4ac83"}',1798551195.0);
CREATE TABLE "schedd" (
	name VARCHAR NOT NULL, 
	home VARCHAR NOT NULL, 
	host VARCHAR NOT NULL, 
	owner VARCHAR, 
	owner_limit INTEGER, 
	limit_read_at FLOAT, 
	cap INTEGER, 
	reserve INTEGER NOT NULL, 
	used INTEGER, 
	polled_at FLOAT, 
	overdue_at FLOAT NOT NULL, 
	error VARCHAR, 
	errors_in_a_row INTEGER NOT NULL, 
	retry_at FLOAT NOT NULL, 
	refusal VARCHAR, 
	refusals_in_a_row INTEGER NOT NULL, 
	refused_until FLOAT NOT NULL, 
	stray VARCHAR, 
	anchor VARCHAR, 
	held INTEGER DEFAULT '0' NOT NULL, 
	ended INTEGER DEFAULT '0' NOT NULL, 
	lingering INTEGER DEFAULT '0' NOT NULL, 
	poll_took FLOAT DEFAULT '0' NOT NULL, 
	recounted_at FLOAT DEFAULT '0' NOT NULL, 
	placeholder_not_before FLOAT DEFAULT '0' NOT NULL, 
	wants_recount BOOLEAN DEFAULT 0 NOT NULL, 
	needs_placeholder BOOLEAN DEFAULT 0 NOT NULL, 
	has_placeholder BOOLEAN DEFAULT 0 NOT NULL, 
	passed_over FLOAT, 
	lessons JSON, 
	PRIMARY KEY (name)
);
INSERT INTO "schedd" VALUES('fake','35d89930f8e8','ap.example.org',NULL,NULL,1798551900.0,6,0,6,1798551905.0,1798552010.0,NULL,0,0.0,NULL,0,0.0,NULL,'2.1',1,0,0,0.0,1798551905.0,0.0,0,0,0,NULL,NULL);
CREATE TABLE "sweep" (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name VARCHAR NOT NULL, 
	schedd VARCHAR NOT NULL, 
	user VARCHAR NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	cause VARCHAR(32), 
	reason VARCHAR, 
	description JSON NOT NULL, 
	options JSON NOT NULL, 
	changes JSON NOT NULL, 
	needs JSON NOT NULL, 
	first_cluster INTEGER, 
	created_at FLOAT NOT NULL, 
	finished_at FLOAT, 
	credential_expires_at FLOAT, 
	moved_at FLOAT, 
	look JSON, 
	paused BOOLEAN DEFAULT 0 NOT NULL, 
	has_bundle_folder BOOLEAN DEFAULT 0 NOT NULL, 
	is_tidying BOOLEAN DEFAULT 0 NOT NULL, 
	unreachable VARCHAR, 
	edition INTEGER DEFAULT '0' NOT NULL, 
	edited_at FLOAT, credential_fault JSON, 
	UNIQUE (name), 
	FOREIGN KEY(schedd) REFERENCES schedd (name)
);
INSERT INTO "sweep" VALUES(1,'scan','fake','tester','active',NULL,NULL,'{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128", "output": "out.$(n)"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null}','{"weight": 1.0, "priority": null, "max_queued": null, "retries": 0, "retry_on": ["75", "SIGKILL"], "no_retry_on": [], "on_evict": "rerun", "eviction_retries": 5, "hold_retries": 3, "backoff_seconds": 15.0, "max_memory": 1024, "max_disk": null, "max_failures": null, "halt_after": 10, "probe": true, "spool": false, "bundle": 1, "bundle_seconds": 300, "timeout": 3600, "longest_first": null, "restart_stragglers": false, "after": [], "after_each": null, "allow_partial": false, "fan_in": null, "per_host": null, "whole_machine": false, "max_running": null, "expect": [], "skip_existing": false, "on_finish": null, "notify": []}','{}','{}',2,1798551190.0,NULL,NULL,1798551905.0,NULL,0,0,0,NULL,0,NULL,NULL);
INSERT INTO "sweep" VALUES(2,'total','fake','tester','waiting',NULL,'Waiting for scan.','{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128", "htco_manifest": "total.manifest.jsonl", "parentoutputs": "", "transfer_input_files": "$(htco_manifest)"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null}','{"weight": 1.0, "priority": null, "max_queued": null, "retries": 0, "retry_on": [], "no_retry_on": [], "on_evict": "rerun", "eviction_retries": 5, "hold_retries": 3, "backoff_seconds": 15.0, "max_memory": null, "max_disk": null, "max_failures": null, "halt_after": 10, "probe": true, "spool": false, "bundle": 1, "bundle_seconds": 300, "timeout": null, "longest_first": null, "restart_stragglers": false, "after": ["scan"], "after_each": null, "allow_partial": true, "fan_in": null, "per_host": null, "whole_machine": false, "max_running": null, "expect": [], "skip_existing": false, "on_finish": null, "notify": []}','{}','{}',NULL,1798551190.0,NULL,NULL,NULL,NULL,0,0,0,NULL,0,NULL,NULL);
CREATE TABLE sweep_move (
	id INTEGER NOT NULL, 
	sweep_id INTEGER NOT NULL, 
	time FLOAT NOT NULL, 
	old VARCHAR(32) NOT NULL, 
	new VARCHAR(32) NOT NULL, 
	cause VARCHAR(32), 
	reason VARCHAR, 
	PRIMARY KEY (id), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
);
INSERT INTO "sweep_move" VALUES(1,1,1798551190.0,'loading','active',NULL,NULL);
INSERT INTO "sweep_move" VALUES(2,2,1798551190.0,'loading','active',NULL,NULL);
INSERT INTO "sweep_move" VALUES(3,2,1798551195.0,'active','waiting',NULL,'Waiting for scan.');
CREATE TABLE transition (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	time FLOAT NOT NULL, 
	job BIGINT NOT NULL, 
	old VARCHAR(32) NOT NULL, 
	new VARCHAR(32) NOT NULL, 
	action VARCHAR, 
	item INTEGER, 
	cause VARCHAR(32), 
	reason VARCHAR, 
	host VARCHAR, 
	FOREIGN KEY(job) REFERENCES job (id)
);
INSERT INTO "transition" VALUES(1,1798551190.0,1,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(2,1798551190.0,2,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(3,1798551195.0,3,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(4,1798551195.0,4,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(5,1798551195.0,5,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(6,1798551195.0,6,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(7,1798551195.0,7,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(8,1798551195.0,8,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(9,1798551200.0,3,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(10,1798551200.0,4,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(11,1798551200.0,5,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(12,1798551200.0,6,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(13,1798551200.0,7,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(14,1798551200.0,8,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(15,1798551900.0,3,'running','done',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(16,1798551900.0,4,'running','failed',NULL,NULL,'exit_code','exit code 3','node7');
INSERT INTO "transition" VALUES(17,1798551900.0,5,'running','idle',NULL,NULL,'evicted',NULL,'node7');
INSERT INTO "transition" VALUES(18,1798551900.0,6,'running','held',NULL,NULL,'transient_hold','Transfer input files failure (hold 13/110)','node7');
INSERT INTO "transition" VALUES(19,1798551905.0,4,'failed','failed','fail',NULL,'exit_code','exit code 3',NULL);
INSERT INTO "transition" VALUES(20,1798551905.0,5,'idle','idle','rerun',NULL,'evicted','It is back in the queue, and HTCondor runs it again.',NULL);
INSERT INTO "transition" VALUES(21,1798551905.0,6,'held','held','release',NULL,'transient_hold','Transfer input files failure (hold 13/110); retry 1 of 3',NULL);
INSERT INTO "transition" VALUES(22,1798551905.0,9,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(23,1798551905.0,10,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE trend_point (
	sweep_id INTEGER NOT NULL, 
	time FLOAT NOT NULL, 
	counts JSON NOT NULL, 
	PRIMARY KEY (sweep_id, time), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "trend_point" VALUES(1,1798551195.0,'{"pending": 12}');
INSERT INTO "trend_point" VALUES(1,1798551200.0,'{"pending": 6, "idle": 6}');
INSERT INTO "trend_point" VALUES(1,1798551900.0,'{"pending": 6, "running": 6}');
INSERT INTO "trend_point" VALUES(1,1798551905.0,'{"pending": 6, "idle": 1, "running": 2, "held": 1, "done": 1, "failed": 1}');
INSERT INTO "trend_point" VALUES(2,1798551195.0,'{"pending": 1}');
CREATE TABLE usage (
	job INTEGER NOT NULL, 
	verdict VARCHAR(32) NOT NULL, 
	summary VARCHAR, 
	current JSON, 
	run VARCHAR, 
	PRIMARY KEY (job), 
	FOREIGN KEY(job) REFERENCES job (id)
);
INSERT INTO "usage" VALUES(3,'memory_pressure','p,1798551900,700,600,600,123456789,,,,,123456789,123456789,600,600,123456789,123456789,600,600,123456789,600,600,600,600,600,123456789,123456789,123456789,123456789,600,600,123456789,123456789,600,,,,,,,,600',NULL,NULL);
INSERT INTO "usage" VALUES(4,'low_cpu','e,1798551900,700,0,0',NULL,NULL);
INSERT INTO "usage" VALUES(5,'low_cpu',NULL,'{"source": "event_log", "sampled_at": 1798551900.0, "trusted_until": 1798553100.0, "figures": {"cpu_user_seconds": 0, "cpu_system_seconds": 0, "cpu_cores": 0.0}}','{"tracks":{"event_log":{"last":{"source":"event_log","time":1798551900.0,"origin":1798551200.0,"run":null,"final":true,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"total":{"source":"event_log","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"period":{"source":"event_log","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"closes_at":1798551800.0,"recent":[{"source":"event_log","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}}]}}}');
INSERT INTO "usage" VALUES(6,'low_cpu',NULL,'{"source": "event_log", "sampled_at": 1798551900.0, "trusted_until": 1798553100.0, "figures": {"cpu_user_seconds": 0, "cpu_system_seconds": 0, "cpu_cores": 0.0}}','{"tracks":{"event_log":{"last":{"source":"event_log","time":1798551900.0,"origin":1798551200.0,"run":null,"final":true,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"total":{"source":"event_log","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"period":{"source":"event_log","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"closes_at":1798551800.0,"recent":[{"source":"event_log","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}}]}}}');
INSERT INTO "usage" VALUES(7,'memory_pressure',NULL,'{"source": "probe", "sampled_at": 1798551900.0, "trusted_until": 1798553220.0, "figures": {"cpu_user_seconds": 600.0, "cpu_system_seconds": 600.0, "peak_memory_bytes": 123456789.0, "read_bytes": 123456789.0, "write_bytes": 123456789.0, "read_ops": 600.0, "write_ops": 600.0, "disk_read_bytes": 123456789.0, "disk_write_bytes": 123456789.0, "major_faults": 600.0, "probe_cpu_seconds": 600.0, "probe_memory_bytes": 123456789.0, "cpu_wait_seconds": 600.0, "samples": 600.0, "low_samples": 600.0, "blocked_samples": 600.0, "max_cpu_cores": 600.0, "max_memory_bytes": 123456789.0, "max_swap_bytes": 123456789.0, "max_threads": 600.0, "max_cache_bytes": 123456789.0, "oom_kills": 600.0, "granted_cpus": 600.0, "memory_bytes": 123456789.0, "swap_bytes": 123456789.0, "threads": 600.0, "cache_bytes": 123456789.0, "cpu_cores": 1.7142857142857142, "read_bytes_per_second": 176366.84142857144, "write_bytes_per_second": 176366.84142857144}}','{"id":1798551200,"tracks":{"probe":{"last":{"source":"probe","time":1798551900.0,"origin":1798551200.0,"run":1798551200,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"total":{"source":"probe","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"period":{"source":"probe","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"closes_at":1798551800.0,"recent":[{"source":"probe","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}}]}}}');
INSERT INTO "usage" VALUES(8,'memory_pressure',NULL,'{"source": "probe", "sampled_at": 1798551900.0, "trusted_until": 1798553220.0, "figures": {"cpu_user_seconds": 600.0, "cpu_system_seconds": 600.0, "peak_memory_bytes": 123456789.0, "read_bytes": 123456789.0, "write_bytes": 123456789.0, "read_ops": 600.0, "write_ops": 600.0, "disk_read_bytes": 123456789.0, "disk_write_bytes": 123456789.0, "major_faults": 600.0, "probe_cpu_seconds": 600.0, "probe_memory_bytes": 123456789.0, "cpu_wait_seconds": 600.0, "samples": 600.0, "low_samples": 600.0, "blocked_samples": 600.0, "max_cpu_cores": 600.0, "max_memory_bytes": 123456789.0, "max_swap_bytes": 123456789.0, "max_threads": 600.0, "max_cache_bytes": 123456789.0, "oom_kills": 600.0, "granted_cpus": 600.0, "memory_bytes": 123456789.0, "swap_bytes": 123456789.0, "threads": 600.0, "cache_bytes": 123456789.0, "cpu_cores": 1.7142857142857142, "read_bytes_per_second": 176366.84142857144, "write_bytes_per_second": 176366.84142857144}}','{"id":1798551200,"tracks":{"probe":{"last":{"source":"probe","time":1798551900.0,"origin":1798551200.0,"run":1798551200,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"total":{"source":"probe","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"period":{"source":"probe","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"closes_at":1798551800.0,"recent":[{"source":"probe","end":1798551900.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}}]}}}');
CREATE TABLE usage_group (
	"key" VARCHAR NOT NULL, 
	sweep_id INTEGER, 
	user VARCHAR NOT NULL, 
	updated_at FLOAT NOT NULL, 
	cpu_seconds FLOAT NOT NULL, 
	requested_cpu_seconds FLOAT NOT NULL, 
	memory_bytes FLOAT NOT NULL, 
	requested_memory_bytes FLOAT NOT NULL, 
	run_seconds JSON NOT NULL, 
	usual_seconds FLOAT, stamped_sweep VARCHAR, 
	PRIMARY KEY ("key")
);
INSERT INTO "usage_group" VALUES('1',1,'tester',1798551905.0,1200.0,1400.0,123456789.0,134217728.0,'[700.0]',NULL,NULL);
CREATE TABLE usage_inbox (
	id INTEGER NOT NULL, 
	job BIGINT NOT NULL, 
	received_at FLOAT NOT NULL, 
	sample VARCHAR, 
	note VARCHAR, 
	PRIMARY KEY (id), 
	FOREIGN KEY(job) REFERENCES job (id)
);
CREATE TABLE usage_period (
	job BIGINT NOT NULL, 
	ended_at FLOAT NOT NULL, 
	span VARCHAR NOT NULL, 
	PRIMARY KEY (job, ended_at), 
	FOREIGN KEY(job) REFERENCES job (id)
)
 WITHOUT ROWID

;
CREATE INDEX item_by_cause ON item (sweep_id, state, cause, "index") WHERE cause IS NOT NULL;
CREATE INDEX item_by_state ON item (sweep_id, state, waits, rank);
CREATE INDEX attempt_by_job ON attempt (job);
CREATE UNIQUE INDEX one_live_attempt ON attempt (sweep_id, "index") WHERE live;
CREATE INDEX transition_by_job ON transition (job);
CREATE INDEX usage_unsettled ON usage (job) WHERE run IS NOT NULL;
CREATE INDEX usage_period_by_age ON usage_period (ended_at);
CREATE INDEX job_by_id ON job (cluster, proc);
CREATE INDEX job_by_sweep ON job (sweep_id, ended_at);
CREATE INDEX job_open ON job (schedd, sweep_id) WHERE care != 'closed';
CREATE UNIQUE INDEX job_by_token ON job (token) WHERE care != 'closed';
CREATE INDEX ix_sweep_move_sweep_id ON sweep_move (sweep_id);
CREATE UNIQUE INDEX revision_by_digest ON revision (sweep_id, digest);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('job',10);
INSERT INTO "sqlite_sequence" VALUES('sweep',2);
INSERT INTO "sqlite_sequence" VALUES('transition',23);
COMMIT;
