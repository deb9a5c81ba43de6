BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0011');
CREATE TABLE "attempt" (
	sweep_id INTEGER NOT NULL, 
	"index" INTEGER NOT NULL, 
	job BIGINT NOT NULL, 
	cause VARCHAR(32), 
	exit_code INTEGER, 
	exit_signal INTEGER, 
	started_at FLOAT, 
	ended_at FLOAT, 
	"row" JSON, 
	leftovers JSON, 
	state VARCHAR(32) DEFAULT 'stopped' NOT NULL, record INTEGER, own JSON, 
	PRIMARY KEY (sweep_id, "index", job), 
	FOREIGN KEY(job) REFERENCES job (id), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
)
 WITHOUT ROWID

;
INSERT INTO "attempt" VALUES(1,0,1,NULL,0,NULL,1798766558.0,1798766558.0,NULL,NULL,'done',1,NULL);
INSERT INTO "attempt" VALUES(1,1,2,NULL,0,NULL,1798766558.0,1798766558.0,NULL,NULL,'done',1,NULL);
INSERT INTO "attempt" VALUES(2,0,3,NULL,0,NULL,1798766578.0,1798766578.0,NULL,NULL,'done',2,NULL);
INSERT INTO "attempt" VALUES(2,1,4,NULL,0,NULL,1798766578.0,1798766578.0,NULL,NULL,'done',2,NULL);
INSERT INTO "attempt" VALUES(3,0,5,NULL,0,NULL,1798766603.0,1798766603.5,NULL,NULL,'done',4,NULL);
INSERT INTO "attempt" VALUES(3,1,5,NULL,0,NULL,1798766603.0,1798766603.5,NULL,NULL,'done',4,NULL);
INSERT INTO "attempt" VALUES(4,0,8,NULL,0,NULL,1798766628.0,1798767328.0,NULL,NULL,'done',5,NULL);
INSERT INTO "attempt" VALUES(4,1,9,'exit_code',3,NULL,1798766628.0,1798767328.0,NULL,NULL,'failed',5,NULL);
INSERT INTO "attempt" VALUES(4,2,10,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'live',5,NULL);
INSERT INTO "attempt" VALUES(4,3,11,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'live',5,NULL);
INSERT INTO "attempt" VALUES(4,4,12,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'live',5,NULL);
INSERT INTO "attempt" VALUES(4,5,13,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'live',5,NULL);
INSERT INTO "attempt" VALUES(4,6,14,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'live',5,NULL);
INSERT INTO "attempt" VALUES(4,7,15,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'live',5,NULL);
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
INSERT INTO "counter" VALUES('htco_transitions_total','fit','{"state": "idle", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_transitions_total','fit','{"state": "running", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_wait_seconds_bucket','fit','{"le": "1", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_transitions_total','fit','{"state": "done", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_outcomes_total','fit','{"outcome": "done", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_run_seconds_bucket','fit','{"le": "1", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_transitions_total','peak','{"state": "idle", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_transitions_total','peak','{"state": "running", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_wait_seconds_bucket','peak','{"le": "1", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_transitions_total','peak','{"state": "done", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_outcomes_total','peak','{"outcome": "done", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_run_seconds_bucket','peak','{"le": "1", "user": "tester"}',2.0);
INSERT INTO "counter" VALUES('htco_transitions_total','short','{"state": "idle", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_transitions_total','short','{"state": "running", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_wait_seconds_bucket','short','{"le": "1", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_transitions_total','short','{"state": "done", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_outcomes_total','short','{"outcome": "done", "user": "tester"}',1.0);
INSERT INTO "counter" VALUES('htco_run_seconds_bucket','short','{"le": "1", "user": "tester"}',1.0);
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
INSERT INTO "event_log" VALUES(1,'fake','FOLDER/home/schedds/fake/18a9e43045f4f695.log',5918,'944fd500062f7541',1,1798799728.0,32400.0);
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
CREATE TABLE group_member (
	sweep_id INTEGER NOT NULL, 
	place INTEGER NOT NULL, 
	"index" INTEGER NOT NULL, 
	owner INTEGER NOT NULL, 
	PRIMARY KEY (sweep_id, place, "index")
)
 WITHOUT ROWID

;
INSERT INTO "group_member" VALUES(2,0,0,0);
INSERT INTO "group_member" VALUES(2,0,1,1);
CREATE TABLE hand_batch (
	user VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	schedd VARCHAR NOT NULL, 
	moved_at FLOAT NOT NULL, 
	is_managed BOOLEAN NOT NULL, 
	tally JSON NOT NULL, 
	PRIMARY KEY (user, name)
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
INSERT INTO "history_state" VALUES('fake','[[5, 1, 1798766623], [5, 0, 1798766623]]',1798767333.0,NULL,1798766558.0,0.0,1798767336.0,1798767328.0,0,50000);
CREATE TABLE "item" (
	sweep_id INTEGER NOT NULL, 
	"index" INTEGER NOT NULL, 
	rank FLOAT NOT NULL, 
	alone BOOLEAN DEFAULT 0 NOT NULL, 
	"row" JSON NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	cause VARCHAR(32), 
	reason VARCHAR, 
	not_before FLOAT, 
	changes JSON, 
	spent JSON, 
	avoid JSON, 
	struck_after FLOAT, 
	revision INTEGER, 
	added BOOLEAN DEFAULT 0 NOT NULL, 
	done_by BIGINT, 
	basis VARCHAR, 
	demand VARCHAR(32) DEFAULT 'ready' NOT NULL, 
	earlier_row JSON, record INTEGER, own JSON, outputs JSON, harvests JSON, accepted JSON, made BIGINT, relabelled BIGINT, next_basis VARCHAR, 
	PRIMARY KEY (sweep_id, "index"), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
)
 WITHOUT ROWID

;
INSERT INTO "item" VALUES(1,0,0.0,0,'{"params":{"n":"1"}}','done',NULL,'Accepted as it is, although model.py was edited.',NULL,NULL,NULL,NULL,NULL,1,0,1,NULL,'ready',NULL,3,'{"files": [["FOLDER/1.in", "mentioned", ["6b86b273ff34fce19d6b804eff5a3f57", "", "8073482aeb63.80a31cb0619a!"], false]]}','["6b86b273ff34fce19d6b804eff5a3f57"]',NULL,'{"at": 1798766598.0, "despite": "model.py was edited", "row": {"params": {"n": "1"}}, "record": 1, "own": {"files": [["FOLDER/1.in", "mentioned", ["6b86b273ff34fce19d6b804eff5a3f57", "", "8073482aeb63.80a31cb0619a!"], false]]}}',30615734947,NULL,NULL);
INSERT INTO "item" VALUES(1,1,1.0,0,'{"params":{"n":"2"}}','done',NULL,'Accepted as it is, although model.py was edited.',NULL,NULL,NULL,NULL,NULL,1,0,2,NULL,'ready',NULL,3,'{"files": [["FOLDER/2.in", "mentioned", ["d4735e3a265e16eee03f59718b9b5d03", "", "9fdb0d239600.80a31cb1b81f!"], false]]}','["d4735e3a265e16eee03f59718b9b5d03"]',NULL,'{"at": 1798766598.0, "despite": "model.py was edited", "row": {"params": {"n": "2"}}, "record": 1, "own": {"files": [["FOLDER/2.in", "mentioned", ["d4735e3a265e16eee03f59718b9b5d03", "", "9fdb0d239600.80a31cb1b81f!"], false]]}}',466762789066,NULL,NULL);
INSERT INTO "item" VALUES(2,0,0.0,0,'{"params":{"n":"1"}}','done',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2,0,3,'1:1:30615734947 ','ready',NULL,2,NULL,'[]',NULL,NULL,323175711700,NULL,'1:1:30615734947 ');
INSERT INTO "item" VALUES(2,1,1.0,0,'{"params":{"n":"2"}}','done',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2,0,4,'1:1:466762789066 ','ready',NULL,2,NULL,'[]',NULL,NULL,279070449288,NULL,'1:1:466762789066 ');
INSERT INTO "item" VALUES(3,0,0.0,0,'{"params":{"n":"0"}}','done',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,0,5,NULL,'ready',NULL,4,NULL,'[]',NULL,NULL,68190259796,NULL,NULL);
INSERT INTO "item" VALUES(3,1,1.0,0,'{"params":{"n":"1"}}','done',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,0,5,NULL,'ready',NULL,4,NULL,'[]',NULL,NULL,304736524633,NULL,NULL);
INSERT INTO "item" VALUES(4,0,0.0,0,'{"params":{"n":"0"}}','done',NULL,NULL,NULL,NULL,NULL,NULL,NULL,4,0,8,NULL,'ready',NULL,5,NULL,'[""]',NULL,NULL,37860072131,NULL,NULL);
INSERT INTO "item" VALUES(4,1,1.0,0,'{"params":{"n":"1"}}','failed','exit_code','exit code 3',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,2,2.0,0,'{"params":{"n":"2"}}','idle','evicted',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,3,3.0,0,'{"params":{"n":"3"}}','held','transient_hold','Transfer input files failure (hold 13/110)',NULL,NULL,'{"holds": 1}',NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,4,4.0,0,'{"params":{"n":"4"}}','running',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,5,5.0,0,'{"params":{"n":"5"}}','running',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,6,6.0,0,'{"params":{"n":"6"}}','idle',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,7,7.0,0,'{"params":{"n":"7"}}','idle',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,8,8.0,0,'{"params":{"n":"8"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,9,9.0,0,'{"params":{"n":"9"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,10,10.0,0,'{"params":{"n":"10"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(4,11,11.0,0,'{"params":{"n":"11"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'ready',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "item" VALUES(5,0,0.0,0,'{"params":{"n":"0"}}','pending',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'waiting',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE item_change (
	update_id INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	kind VARCHAR NOT NULL, 
	"index" INTEGER NOT NULL, 
	rank FLOAT NOT NULL, 
	"row" VARCHAR NOT NULL, 
	PRIMARY KEY (update_id, position), 
	FOREIGN KEY(update_id) REFERENCES sweep_update (id)
)
 WITHOUT ROWID

;
CREATE TABLE item_count (
	sweep_id INTEGER NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	count INTEGER NOT NULL, 
	PRIMARY KEY (sweep_id, state), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
);
INSERT INTO "item_count" VALUES(1,'pending',0);
INSERT INTO "item_count" VALUES(2,'pending',0);
INSERT INTO "item_count" VALUES(1,'idle',0);
INSERT INTO "item_count" VALUES(1,'done',2);
INSERT INTO "item_count" VALUES(2,'idle',0);
INSERT INTO "item_count" VALUES(2,'done',2);
INSERT INTO "item_count" VALUES(3,'pending',0);
INSERT INTO "item_count" VALUES(3,'idle',0);
INSERT INTO "item_count" VALUES(3,'done',2);
INSERT INTO "item_count" VALUES(4,'pending',4);
INSERT INTO "item_count" VALUES(5,'pending',1);
INSERT INTO "item_count" VALUES(4,'idle',3);
INSERT INTO "item_count" VALUES(4,'running',2);
INSERT INTO "item_count" VALUES(4,'held',1);
INSERT INTO "item_count" VALUES(4,'done',1);
INSERT INTO "item_count" VALUES(4,'failed',1);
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
	"order" JSON, 
	revision INTEGER, 
	results JSON, 
	stamped_sweep VARCHAR, 
	stamped_item BIGINT, 
	spooled BOOLEAN DEFAULT 0 NOT NULL, 
	launch VARCHAR(32), 
	next_step VARCHAR(32) DEFAULT 'closed' NOT NULL, 
	ad_edition INTEGER, reruns BOOLEAN DEFAULT 0 NOT NULL, parallel INTEGER DEFAULT '1' NOT NULL, "plan" VARCHAR(32) DEFAULT 'unheard' NOT NULL, role VARCHAR(32), is_suspended BOOLEAN DEFAULT 0 NOT NULL, repair JSON, 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id), 
	FOREIGN KEY(schedd) REFERENCES schedd (name)
);
INSERT INTO "job" VALUES(1,'fake',1,NULL,NULL,1,0,0,'done',NULL,NULL,0,NULL,'a',1,0,0.0,1798766558.0,1798766558.0,1798766558.0,1798766558.0,NULL,NULL,NULL,NULL,'tester',NULL,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,0,NULL,'closed',NULL,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(2,'fake',1,NULL,NULL,1,1,0,'done',NULL,NULL,0,NULL,'a',1,0,0.0,1798766558.0,1798766558.0,1798766558.0,1798766558.0,NULL,NULL,NULL,NULL,'tester',NULL,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,0,NULL,'closed',NULL,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(3,'fake',2,NULL,NULL,2,0,0,'done',NULL,NULL,0,NULL,'a',1,0,0.0,1798766578.0,1798766578.0,1798766578.0,1798766578.0,NULL,NULL,NULL,NULL,'tester',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,0,NULL,'closed',NULL,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(4,'fake',2,NULL,NULL,2,1,0,'done',NULL,NULL,0,NULL,'a',1,0,0.0,1798766578.0,1798766578.0,1798766578.0,1798766578.0,NULL,NULL,NULL,NULL,'tester',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,0,NULL,'closed',NULL,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(5,'fake',3,NULL,NULL,3,0,1,'done',NULL,NULL,0,NULL,'a',1,0,0.0,1798766603.0,1798766603.0,1798766603.0,1798766603.0,NULL,NULL,NULL,NULL,'tester',NULL,NULL,NULL,NULL,NULL,3,NULL,NULL,NULL,0,NULL,'closed',NULL,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(6,'fake',NULL,NULL,NULL,4,0,0,'idle',NULL,NULL,NULL,NULL,NULL,0,0,0.0,1798766618.0,NULL,1798766618.0,NULL,NULL,NULL,NULL,NULL,'bea',NULL,NULL,'{}','1 1798766618 0 0 0 None None None None None',NULL,NULL,NULL,NULL,NULL,0,NULL,'followed',NULL,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(7,'fake',NULL,NULL,NULL,4,1,0,'idle',NULL,NULL,NULL,NULL,NULL,0,0,0.0,1798766618.0,NULL,1798766618.0,NULL,NULL,NULL,NULL,NULL,'bea',NULL,NULL,'{}','1 1798766618 0 0 0 None None None None None',NULL,NULL,NULL,NULL,NULL,0,NULL,'followed',NULL,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(8,'fake',4,NULL,NULL,5,0,0,'done',NULL,NULL,0,NULL,'node7',1,0,0.0,1798766623.0,1798766628.0,1798767328.0,1798767328.0,1,NULL,128,1024,'tester',NULL,NULL,NULL,NULL,NULL,4,NULL,NULL,NULL,0,NULL,'closed',NULL,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(9,'fake',4,NULL,NULL,5,1,0,'failed','exit_code','exit code 3',3,NULL,'node7',1,0,0.0,1798766623.0,1798766628.0,1798767328.0,1798767328.0,1,NULL,128,1024,'tester',NULL,NULL,NULL,NULL,NULL,4,NULL,NULL,NULL,0,NULL,'closed',NULL,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(10,'fake',4,'9d878c6e686fe51ad6131f30.2',1,5,2,0,'idle','evicted',NULL,NULL,NULL,'node7',1,1,700.0,1798766623.0,1798766628.0,1798767328.0,NULL,1,NULL,128,1024,'tester',NULL,NULL,'{"sliced_seconds": 700.0, "tries": 1, "setbacks": 1, "vacated_at": 1798767328.0, "setback": "evicted", "submit_logged": true, "logged_starts": 1, "troubled_hosts": ["node7"]}','1 1798767328 1 1 0 1798767328.0 None 128 1024 700.0',NULL,4,NULL,NULL,NULL,0,NULL,'followed',1,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(11,'fake',4,'9d878c6e686fe51ad6131f30.3',1,5,3,0,'held','transient_hold','Transfer input files failure (hold 13/110)',NULL,NULL,'node7',1,0,0.0,1798766623.0,1798766628.0,1798767328.0,NULL,1,NULL,128,1024,'tester',NULL,NULL,'{"hold": [13, 110, "Transfer input files failure"], "logged_hold": [13, 110, "Transfer input files failure"], "logged_hold_at": 1798767328, "hold_is_told": true, "sliced_seconds": 700.0, "holds": 1, "tries": 1, "vacated_at": 1798767328.0, "struck_after": 700.0, "submit_logged": true, "logged_starts": 1, "troubled_hosts": ["node7"]}','3 1798767328 1 1 1 1798767328.0 None 128 1024 700.0','{"action": "release", "cause": "transient_hold", "reason": "Transfer input files failure (hold 13/110); retry 1 of 3", "guard": "held", "due": 1798767348.0, "memory_mib": null, "disk_kib": null, "split": false, "sent_at": null}',4,NULL,NULL,NULL,0,NULL,'ordered',1,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(12,'fake',4,'9d878c6e686fe51ad6131f30.4',1,5,4,0,'running',NULL,NULL,NULL,NULL,'node7',1,0,0.0,1798766623.0,1798766628.0,1798766628.0,NULL,1,NULL,128,1024,'tester',NULL,NULL,'{"tries": 1, "executing": true, "submit_logged": true, "logged_starts": 1, "has_reported": true}','2 1798766628 1 1 0 None None 128 1024 0',NULL,4,NULL,NULL,NULL,0,NULL,'followed',1,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(13,'fake',4,'9d878c6e686fe51ad6131f30.5',1,5,5,0,'running',NULL,NULL,NULL,NULL,'node7',1,0,0.0,1798766623.0,1798766628.0,1798766628.0,NULL,1,NULL,128,1024,'tester',NULL,NULL,'{"tries": 1, "executing": true, "submit_logged": true, "logged_starts": 1, "has_reported": true}','2 1798766628 1 1 0 None None 128 1024 0',NULL,4,NULL,NULL,NULL,0,NULL,'followed',1,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(14,'fake',4,'9d878c6e686f8f821b7691da.0',1,6,0,0,'idle',NULL,NULL,NULL,NULL,NULL,0,0,0.0,1798767333.0,NULL,1798767333.0,NULL,NULL,NULL,NULL,NULL,'tester',NULL,NULL,NULL,NULL,NULL,4,NULL,NULL,NULL,0,NULL,'followed',1,0,1,'unheard',NULL,0,NULL);
INSERT INTO "job" VALUES(15,'fake',4,'9d878c6e686f8f821b7691da.1',1,6,1,0,'idle',NULL,NULL,NULL,NULL,NULL,0,0,0.0,1798767333.0,NULL,1798767333.0,NULL,NULL,NULL,NULL,NULL,'tester',NULL,NULL,NULL,NULL,NULL,4,NULL,NULL,NULL,0,NULL,'followed',1,0,1,'unheard',NULL,0,NULL);
CREATE TABLE kept_job (
	sweep_id INTEGER NOT NULL, 
	"index" INTEGER NOT NULL, 
	job BIGINT NOT NULL, 
	PRIMARY KEY (sweep_id, "index"), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id) ON DELETE CASCADE, 
	FOREIGN KEY(job) REFERENCES job (id) ON DELETE CASCADE
);
CREATE TABLE ledger_line (
	start BIGINT NOT NULL, 
	user VARCHAR NOT NULL, 
	"group" VARCHAR NOT NULL, 
	sweep VARCHAR NOT NULL, 
	batch VARCHAR NOT NULL, 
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
	PRIMARY KEY (start, user, "group", sweep, batch, host)
);
INSERT INTO "ledger_line" VALUES(1798765200,'tester','','fit','','',2.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "ledger_line" VALUES(1798765200,'','','','','a',5.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "ledger_line" VALUES(1798765200,'tester','','peak','','',2.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "ledger_line" VALUES(1798765200,'tester','','short','','',1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "ledger_line" VALUES(1798765200,'tester','','scan','','',2.0,1.0,1.0,4210.0,4210.0,0.0,0.0,0.0,0.0,0.0,0.0);
INSERT INTO "ledger_line" VALUES(1798765200,'','','','','node7',2.0,1.0,1.0,4210.0,4210.0,0.0,0.0,0.0,0.0,0.0,0.0);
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
INSERT INTO "meter" VALUES('fake',1,0,1798766558,1798766578.0,'{"reading": {"account": ["tester", "", "fit", ""], "host": "a", "spent": [0.0, 0.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798766558.0, "outcome": "done", "is_record": true}, "charged": [1, 0, 0, 0.0, 0.0, 0, 0.0, 0.0, 0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',1,1,1798766558,1798766578.0,'{"reading": {"account": ["tester", "", "fit", ""], "host": "a", "spent": [0.0, 0.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798766558.0, "outcome": "done", "is_record": true}, "charged": [1, 0, 0, 0.0, 0.0, 0, 0.0, 0.0, 0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',2,0,1798766578,1798766598.0,'{"reading": {"account": ["tester", "", "peak", ""], "host": "a", "spent": [0.0, 0.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798766578.0, "outcome": "done", "is_record": true}, "charged": [1, 0, 0, 0.0, 0.0, 0, 0.0, 0.0, 0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',2,1,1798766578,1798766598.0,'{"reading": {"account": ["tester", "", "peak", ""], "host": "a", "spent": [0.0, 0.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798766578.0, "outcome": "done", "is_record": true}, "charged": [1, 0, 0, 0.0, 0.0, 0, 0.0, 0.0, 0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',3,0,1798766603,1798766608.0,'{"reading": {"account": ["tester", "", "short", ""], "host": "a", "spent": [0.0, 0.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798766603.0, "outcome": "done", "is_record": true}, "charged": [1, 0, 0, 0.0, 0.0, 0, 0.0, 0.0, 0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',5,0,1798766623,1798767333.0,'{"reading": {"account": ["tester", "", "scan", ""], "host": "node7", "spent": [700.0, 700.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798767328.0, "outcome": "done", "is_record": true}, "charged": [1.0, 0.0, 0.0, 700.0, 700.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',5,1,1798766623,1798767333.0,'{"reading": {"account": ["tester", "", "scan", ""], "host": "node7", "spent": [700.0, 700.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798767328.0, "outcome": "failed", "is_record": true}, "charged": [1.0, 1.0, 0.0, 700.0, 700.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',5,2,1798766623,1798767333.0,'{"reading": {"account": ["tester", "", "scan", ""], "host": "node7", "spent": [700.0, 700.0, null, 1, 1, 0, 0, 0, 0, null], "since": 1798767328.0, "outcome": null, "is_record": false}, "charged": [0.0, 0.0, 1.0, 700.0, 700.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',5,3,1798766623,1798767333.0,'{"reading": {"account": ["tester", "", "scan", ""], "host": "node7", "spent": [700.0, 700.0, null, 0, 1, 0, 0, 0, 0, null], "since": 1798767328.0, "outcome": null, "is_record": false}, "charged": [0.0, 0.0, 0.0, 700.0, 700.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',5,4,1798766623,1798767333.0,'{"reading": {"account": ["tester", "", "scan", ""], "host": "node7", "spent": [0, 0, 1798766628.0, 0, 1, 0, 0, 0, 0, null], "since": 1798766628.0, "outcome": null, "is_record": false}, "charged": [0.0, 0.0, 0.0, 705.0, 705.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
INSERT INTO "meter" VALUES('fake',5,5,1798766623,1798767333.0,'{"reading": {"account": ["tester", "", "scan", ""], "host": "node7", "spent": [0, 0, 1798766628.0, 0, 1, 0, 0, 0, 0, null], "since": 1798766628.0, "outcome": null, "is_record": false}, "charged": [0.0, 0.0, 0.0, 705.0, 705.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}');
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
CREATE TABLE record (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	sweep_id INTEGER NOT NULL, 
	digest VARCHAR NOT NULL, 
	revision INTEGER NOT NULL, 
	code VARCHAR NOT NULL, 
	dependencies JSON NOT NULL, 
	created_at FLOAT NOT NULL, 
	checkout JSON, 
	is_lasting BOOLEAN NOT NULL, 
	has_own BOOLEAN NOT NULL, 
	has_succeeded BOOLEAN NOT NULL, 
	held_at FLOAT, 
	altered JSON NOT NULL, 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
);
INSERT INTO "record" VALUES(1,1,'9c504af77fd9e505d2458d50d687b2f5d53fa0c8bf59f7490ac0258109d8527e',1,'cb81b58364ae112f','{"files": [["FOLDER/fit.py", "code", ["15f930456dfdcf0c19d30d4c3f6ede73", "0a6b3efd789999c6", "2478aa3bc8df.80a31ca9f379!"], false], ["FOLDER/model.py", "code", ["8ff436def1451285599a1b1ad7080049", "2619fd9aca721124", "5c5bbb58b85b.80a31caee91e!"], false]], "programs": {"python3": "/usr/bin/python3"}}',1798766558.0,'{"commit": null, "is_dirty": null}',1,1,1,1798766578.0,'[]');
INSERT INTO "record" VALUES(2,2,'2b9405c3b908c3229fa84b0d9258f955565b841d0be81378da35d9e59f93cdbf',2,'e3b0c44298fc1c14','{}',1798766578.0,'{"commit": null, "is_dirty": null}',1,0,1,1798766598.0,'[]');
INSERT INTO "record" VALUES(3,1,'d612d3ff6881f2be838b36e1725c94c146b3768ca6fd0dc77aeb21d89a93d0c8',1,'5dc8b88f72cd1e08','{"files": [["FOLDER/fit.py", "code", ["15f930456dfdcf0c19d30d4c3f6ede73", "0a6b3efd789999c6", "2478aa3bc8df.80a31ca9f379!"], false], ["FOLDER/model.py", "code", ["1431b986377b5430f01fd6900d873fa2", "a7d3e94117c44574", "fc40974e947f.80a357915962!"], false]], "programs": {"python3": "/usr/bin/python3"}}',1798766598.0,NULL,1,1,0,NULL,'[]');
INSERT INTO "record" VALUES(4,3,'cdbbeb1e0d53dd501a6bbc8215522f678e70570bdc36f60b8d6566b04ea181a5',3,'e3b0c44298fc1c14','{}',1798766603.0,'{"commit": null, "is_dirty": null}',1,0,1,1798766608.0,'[]');
INSERT INTO "record" VALUES(5,4,'9fe3ebdf05467a364ca3e8634a823eb54f7cf17e51ad582cdfc007e34ade04ec',4,'e3b0c44298fc1c14','{}',1798766623.0,'{"commit": null, "is_dirty": null}',1,0,1,1798767333.0,'[]');
CREATE TABLE review (
	id INTEGER NOT NULL, 
	findings JSON NOT NULL, 
	accounting JSON NOT NULL, 
	refusals JSON NOT NULL, 
	folder_error VARCHAR, looks JSON DEFAULT '{}' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "review" VALUES(1,'{"failing": [[["tester", "scan", ""], 1, 1]], "bad_hosts": {}, "troubled_hosts": {"node7": [2, 1, 1], "a": [5, 0, 0]}}','{"quotas": [], "shares": [], "holders": []}','[]',NULL,'{"fake": [[6, 1798767328.0, null]]}');
CREATE TABLE revision (
	id INTEGER NOT NULL, 
	sweep_id INTEGER NOT NULL, 
	digest VARCHAR NOT NULL, 
	description JSON NOT NULL, 
	changes JSON NOT NULL, expect JSON, programs JSON, created_at FLOAT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
);
INSERT INTO "revision" VALUES(1,1,'869a68de159567edf3105f9b89999e5fbc3faed2c7c4f8883e6ae069577dd4d4','{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "fit.py", "request_memory": "128", "arguments": "$(n).in"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": [], "lists": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null, "modules": {}, "parts": null, "cargo": {"staged": [], "environment": null, "images": [], "has_dependencies": false, "setup_seconds": 0.0, "slots": null, "own_bytes": 0}, "is_private": false}','{}','["$(n).json"]',NULL,1798766558.0);
INSERT INTO "revision" VALUES(2,2,'14dc50c238aab283a4c4d9f7af6c8bb894b3acd5cb077b350da59a14ea4ed7fb','{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128", "htco_manifest": ".htco/peak.$(Process).manifest.jsonl", "parentoutputs": "", "transfer_input_files": "$(htco_manifest).sent/.htco"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": [], "lists": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null, "modules": {}, "parts": null, "cargo": {"staged": [], "environment": null, "images": [], "has_dependencies": false, "setup_seconds": 0.0, "slots": null, "own_bytes": 0}, "is_private": false}','{}','[]',NULL,1798766578.0);
INSERT INTO "revision" VALUES(3,3,'24fa718f16a1b96f64040e09ac4e9f5d6668a14ab4c4948290ef6615090569cf','{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": [], "lists": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null, "modules": {}, "parts": null, "cargo": {"staged": [], "environment": null, "images": [], "has_dependencies": false, "setup_seconds": 0.0, "slots": null, "own_bytes": 0}, "is_private": false}','{}','[]',NULL,1798766603.0);
INSERT INTO "revision" VALUES(4,4,'ce1277f7ae344b7d5af70ec9e4af4dae01780c0f37c6c76aaa1e3dffa6e7ffa9','{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128", "output": "out.$(n)"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": [], "lists": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null, "modules": {}, "parts": null, "cargo": {"staged": [], "environment": null, "images": [], "has_dependencies": false, "setup_seconds": 0.0, "slots": null, "own_bytes": 0}, "is_private": false}','{"allowed_job_duration": "3600"}','[]',NULL,1798766623.0);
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
	fallbacks JSON, 
	suspicions JSON, 
	PRIMARY KEY (name)
);
INSERT INTO "schedd" VALUES('fake','9d878c6e686f','ap.example.org',NULL,NULL,1798767328.0,6,0,6,1798767333.0,1798767438.0,NULL,0,0.0,NULL,0,0.0,NULL,'5.1',1,0,0,0.0,1798767333.0,0.0,0,0,0,NULL,NULL,NULL);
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
	unreachable VARCHAR, 
	edition INTEGER DEFAULT '0' NOT NULL, 
	edited_at FLOAT, 
	credential_fault JSON, 
	stem VARCHAR DEFAULT ('') NOT NULL, 
	work_folder VARCHAR(32) DEFAULT 'none' NOT NULL, 
	parent_ids JSON DEFAULT '[]' NOT NULL, 
	parent_folders JSON DEFAULT '[]' NOT NULL, 
	landmarks JSON DEFAULT '[]' NOT NULL, 
	ad_edition INTEGER DEFAULT '0' NOT NULL, 
	update_id INTEGER, 
	upload_fault JSON, 
	folder_back_at FLOAT, 
	relocated_at FLOAT, 
	replaced_at FLOAT, resumed_at FLOAT, replaces INTEGER, tally JSON, refresh_asked_at FLOAT, notice_failure VARCHAR, has_old_bundles BOOLEAN DEFAULT 0 NOT NULL, shortness JSON, is_added_to BOOLEAN DEFAULT 0 NOT NULL, is_awaited BOOLEAN DEFAULT 0 NOT NULL, keeps_claims BOOLEAN DEFAULT 0 NOT NULL, 
	FOREIGN KEY(schedd) REFERENCES schedd (name), 
	UNIQUE (name)
);
INSERT INTO "sweep" VALUES(1,'fit','fake','tester','done',NULL,NULL,'{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "fit.py", "request_memory": "128", "arguments": "$(n).in"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": [], "lists": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null, "modules": {}, "parts": null, "cargo": {"staged": [], "environment": null, "images": [], "has_dependencies": false, "setup_seconds": 0, "slots": null, "own_bytes": 0}, "is_private": false}','{"weight": 1.0, "priority": null, "max_queued": null, "accounting_group": null, "retries": 0, "retry_on": [], "no_retry_on": [], "on_evict": "rerun", "eviction_retries": 5, "hold_retries": 3, "backoff_seconds": 15.0, "max_memory": null, "max_disk": null, "max_failures": null, "halt_after": 10, "probe": true, "spool": false, "bundle": 1, "parallel": 1, "bundle_seconds": 300, "timeout": null, "longest_first": null, "restart_stragglers": false, "after": [], "after_each": null, "allow_partial": false, "fan_in": null, "group_by": [], "per_host": null, "whole_machine": false, "max_running": null, "expect": ["$(n).json"], "depends": [], "ignore": [], "skip_existing": false, "on_finish": null, "notify": []}','{}','{}',1,1798766538.0,1798766578.0,NULL,NULL,NULL,NULL,1,1798766598.0,NULL,'fit','none','[]','[]','["2441619 2441620 1798766539229955964/fit.py", "2441619 2441635 1798766539230300299/model.py", "2441619 2441650 1798766539230404484/1.in", "2441619 2441665 1798766539230493330/2.in"]',1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"checked_at": 1798767328.0, "seconds": 0.008271509997939575, "stale": 0, "unchecked": 0, "stale_because": {}, "unchecked_because": {}, "not_followed": []}',NULL,NULL,0,NULL,0,1,1);
INSERT INTO "sweep" VALUES(2,'peak','fake','tester','done',NULL,NULL,'{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128", "htco_manifest": ".htco/peak.$(Process).manifest.jsonl", "parentoutputs": "", "transfer_input_files": "$(htco_manifest).sent/.htco"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": [], "lists": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null, "modules": {}, "parts": null, "cargo": {"staged": [], "environment": null, "images": [], "has_dependencies": false, "setup_seconds": 0, "slots": null, "own_bytes": 0}, "is_private": false}','{"weight": 1.0, "priority": null, "max_queued": null, "accounting_group": null, "retries": 0, "retry_on": [], "no_retry_on": [], "on_evict": "rerun", "eviction_retries": 5, "hold_retries": 3, "backoff_seconds": 15.0, "max_memory": null, "max_disk": null, "max_failures": null, "halt_after": 10, "probe": true, "spool": false, "bundle": 1, "parallel": 1, "bundle_seconds": 300, "timeout": null, "longest_first": null, "restart_stragglers": false, "after": ["fit"], "after_each": null, "allow_partial": false, "fan_in": null, "group_by": ["n"], "per_host": null, "whole_machine": false, "max_running": null, "expect": [], "depends": [], "ignore": [], "skip_existing": false, "on_finish": null, "notify": []}','{}','{}',2,1798766538.0,1798766598.0,NULL,NULL,NULL,NULL,0,NULL,NULL,'peak','none','[1]','["FOLDER"]','["2441619 2441620 1798766539229955964/fit.py", "2441619 2441635 1798766539230300299/model.py", "2441619 2441650 1798766539230404484/1.in", "2441619 2441665 1798766539230493330/2.in"]',0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"checked_at": 1798767328.0, "seconds": 0.01927363399954629, "stale": 0, "unchecked": 0, "stale_because": {}, "unchecked_because": {}, "not_followed": []}',NULL,NULL,0,NULL,0,0,0);
INSERT INTO "sweep" VALUES(3,'short','fake','tester','done',NULL,NULL,'{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": [], "lists": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null, "modules": {}, "parts": null, "cargo": {"staged": [], "environment": null, "images": [], "has_dependencies": false, "setup_seconds": 0, "slots": null, "own_bytes": 0}, "is_private": false}','{"weight": 1.0, "priority": null, "max_queued": null, "accounting_group": null, "retries": 0, "retry_on": [], "no_retry_on": [], "on_evict": "rerun", "eviction_retries": 5, "hold_retries": 3, "backoff_seconds": 15.0, "max_memory": null, "max_disk": null, "max_failures": null, "halt_after": 10, "probe": true, "spool": false, "bundle": 2, "parallel": 1, "bundle_seconds": 300, "timeout": null, "longest_first": null, "restart_stragglers": false, "after": [], "after_each": null, "allow_partial": false, "fan_in": null, "group_by": [], "per_host": null, "whole_machine": false, "max_running": null, "expect": [], "depends": [], "ignore": [], "skip_existing": false, "on_finish": null, "notify": []}','{}','{}',3,1798766598.0,1798766608.0,NULL,NULL,NULL,NULL,0,NULL,NULL,'short','none','[]','[]','["2441619 2441620 1798766539229955964/fit.py", "2441619 2441650 1798766539230404484/1.in", "2441619 2441665 1798766539230493330/2.in", "2441619 2441681 1798766540013738010/1.json", "2441619 2441697 1798766540013975255/2.json", "2441619 2441635 1798766540218157388/model.py"]',0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"checked_at": 1798767328.0, "seconds": 0.00577569599954586, "stale": 0, "unchecked": 0, "stale_because": {}, "unchecked_because": {}, "not_followed": []}',NULL,NULL,0,NULL,0,0,0);
INSERT INTO "sweep" VALUES(4,'scan','fake','tester','active',NULL,NULL,'{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128", "output": "out.$(n)"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": [], "lists": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null, "modules": {}, "parts": null, "cargo": {"staged": [], "environment": null, "images": [], "has_dependencies": false, "setup_seconds": 0, "slots": null, "own_bytes": 0}, "is_private": false}','{"weight": 1.0, "priority": null, "max_queued": null, "accounting_group": null, "retries": 0, "retry_on": ["75", "SIGKILL"], "no_retry_on": [], "on_evict": "rerun", "eviction_retries": 5, "hold_retries": 3, "backoff_seconds": 15.0, "max_memory": 1024, "max_disk": null, "max_failures": null, "halt_after": 10, "probe": true, "spool": false, "bundle": 1, "parallel": 1, "bundle_seconds": 300, "timeout": 3600, "longest_first": null, "restart_stragglers": false, "after": [], "after_each": null, "allow_partial": false, "fan_in": null, "group_by": [], "per_host": null, "whole_machine": false, "max_running": null, "expect": [], "depends": [], "ignore": [], "skip_existing": false, "on_finish": null, "notify": []}','{}','{}',5,1798766618.0,NULL,NULL,1798767333.0,NULL,NULL,0,NULL,NULL,'scan','none','[]','[]','["2441619 2441620 1798766539229955964/fit.py", "2441619 2441650 1798766539230404484/1.in", "2441619 2441665 1798766539230493330/2.in", "2441619 2441681 1798766540013738010/1.json", "2441619 2441697 1798766540013975255/2.json", "2441619 2441635 1798766540218157388/model.py"]',1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,1,1);
INSERT INTO "sweep" VALUES(5,'total','fake','tester','waiting',NULL,'Waiting for scan.','{"folder": "FOLDER", "environment": {}, "blocks": [{"commands": {"executable": "/bin/true", "request_memory": "128", "htco_manifest": ".htco/total.manifest.jsonl", "parentoutputs": "", "transfer_input_files": "$(htco_manifest).sent/.htco"}, "first_index": 0, "repeat": 1, "literal": false, "may_empty": [], "lists": []}], "macros": {}, "max_queued": null, "max_idle": null, "map_folder": null, "function": null, "modules": {}, "parts": null, "cargo": {"staged": [], "environment": null, "images": [], "has_dependencies": false, "setup_seconds": 0, "slots": null, "own_bytes": 0}, "is_private": false}','{"weight": 1.0, "priority": null, "max_queued": null, "accounting_group": null, "retries": 0, "retry_on": [], "no_retry_on": [], "on_evict": "rerun", "eviction_retries": 5, "hold_retries": 3, "backoff_seconds": 15.0, "max_memory": null, "max_disk": null, "max_failures": null, "halt_after": 10, "probe": true, "spool": false, "bundle": 1, "parallel": 1, "bundle_seconds": 300, "timeout": null, "longest_first": null, "restart_stragglers": false, "after": ["scan"], "after_each": null, "allow_partial": true, "fan_in": null, "group_by": [], "per_host": null, "whole_machine": false, "max_running": null, "expect": [], "depends": [], "ignore": [], "skip_existing": false, "on_finish": null, "notify": []}','{}','{}',NULL,1798766618.0,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'total','none','[4]','["FOLDER"]','["2441619 2441620 1798766539229955964/fit.py", "2441619 2441650 1798766539230404484/1.in", "2441619 2441665 1798766539230493330/2.in", "2441619 2441681 1798766540013738010/1.json", "2441619 2441697 1798766540013975255/2.json", "2441619 2441635 1798766540218157388/model.py"]',0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,0,0);
CREATE TABLE sweep_update (
	id INTEGER NOT NULL, 
	author VARCHAR NOT NULL, 
	blocks INTEGER NOT NULL, 
	left_alone_until FLOAT NOT NULL, 
	PRIMARY KEY (id)
);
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
INSERT INTO "transition" VALUES(1,1798766558.0,1,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(2,1798766558.0,2,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(3,1798766558.0,1,'idle','running',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(4,1798766558.0,1,'running','done',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(5,1798766558.0,2,'idle','running',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(6,1798766558.0,2,'running','done',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(7,1798766578.0,3,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(8,1798766578.0,4,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(9,1798766578.0,3,'idle','running',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(10,1798766578.0,3,'running','done',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(11,1798766578.0,4,'idle','running',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(12,1798766578.0,4,'running','done',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(13,1798766598.0,1,'done','done','accept',0,NULL,'Accepted as it is, although model.py was edited.',NULL);
INSERT INTO "transition" VALUES(14,1798766598.0,2,'done','done','accept',1,NULL,'Accepted as it is, although model.py was edited.',NULL);
INSERT INTO "transition" VALUES(15,1798766603.0,5,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(16,1798766603.0,5,'idle','running',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(17,1798766603.0,5,'running','done',NULL,NULL,NULL,NULL,'a');
INSERT INTO "transition" VALUES(18,1798766618.0,6,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(19,1798766618.0,7,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(20,1798766623.0,8,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(21,1798766623.0,9,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(22,1798766623.0,10,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(23,1798766623.0,11,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(24,1798766623.0,12,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(25,1798766623.0,13,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(26,1798766628.0,8,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(27,1798766628.0,9,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(28,1798766628.0,10,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(29,1798766628.0,11,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(30,1798766628.0,12,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(31,1798766628.0,13,'idle','running',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(32,1798767328.0,8,'running','done',NULL,NULL,NULL,NULL,'node7');
INSERT INTO "transition" VALUES(33,1798767328.0,9,'running','failed',NULL,NULL,'exit_code','exit code 3','node7');
INSERT INTO "transition" VALUES(34,1798767328.0,10,'running','idle',NULL,NULL,'evicted',NULL,'node7');
INSERT INTO "transition" VALUES(35,1798767328.0,11,'running','held',NULL,NULL,'transient_hold','Transfer input files failure (hold 13/110)','node7');
INSERT INTO "transition" VALUES(36,1798767333.0,10,'idle','idle','rerun',NULL,'evicted','It is back in the queue, and HTCondor runs it again.',NULL);
INSERT INTO "transition" VALUES(37,1798767333.0,11,'held','held','release',NULL,'transient_hold','Transfer input files failure (hold 13/110); retry 1 of 3',NULL);
INSERT INTO "transition" VALUES(38,1798767333.0,14,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(39,1798767333.0,15,'submitting','idle',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "transition" VALUES(40,1798767333.0,9,'failed','failed','fail',1,'exit_code','exit code 3',NULL);
CREATE TABLE trend_point (
	sweep_id INTEGER NOT NULL, 
	time FLOAT NOT NULL, 
	counts JSON NOT NULL, 
	PRIMARY KEY (sweep_id, time), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "trend_point" VALUES(1,1798766558.0,'{"pending": 2}');
INSERT INTO "trend_point" VALUES(1,1798766578.0,'{"done": 2}');
INSERT INTO "trend_point" VALUES(2,1798766558.0,'{"pending": 2}');
INSERT INTO "trend_point" VALUES(2,1798766598.0,'{"done": 2}');
INSERT INTO "trend_point" VALUES(3,1798766603.0,'{"pending": 2}');
INSERT INTO "trend_point" VALUES(3,1798766608.0,'{"done": 2}');
INSERT INTO "trend_point" VALUES(4,1798766623.0,'{"pending": 12}');
INSERT INTO "trend_point" VALUES(4,1798766628.0,'{"pending": 6, "idle": 6}');
INSERT INTO "trend_point" VALUES(4,1798767328.0,'{"pending": 6, "running": 6}');
INSERT INTO "trend_point" VALUES(4,1798767333.0,'{"pending": 6, "idle": 1, "running": 4, "held": 1}');
INSERT INTO "trend_point" VALUES(5,1798766623.0,'{"pending": 1}');
CREATE TABLE usage (
	job INTEGER NOT NULL, 
	verdict VARCHAR(32) NOT NULL, 
	summary VARCHAR, 
	current JSON, 
	run VARCHAR, 
	PRIMARY KEY (job), 
	FOREIGN KEY(job) REFERENCES job (id)
);
INSERT INTO "usage" VALUES(1,'not_enough_data','e,1798766558,0,0,0',NULL,NULL);
INSERT INTO "usage" VALUES(2,'not_enough_data','e,1798766558,0,0,0',NULL,NULL);
INSERT INTO "usage" VALUES(3,'not_enough_data','e,1798766578,0,0,0',NULL,NULL);
INSERT INTO "usage" VALUES(4,'not_enough_data','e,1798766578,0,0,0',NULL,NULL);
INSERT INTO "usage" VALUES(5,'not_enough_data','e,1798766603,0,0,0',NULL,NULL);
INSERT INTO "usage" VALUES(8,'memory_pressure','p,1798767328,700,600,600,123456789,,,,,123456789,123456789,600,600,123456789,123456789,600,600,123456789,600,600,600,600,600,123456789,123456789,123456789,123456789,600,600,123456789,123456789,600,,,,,,,,600',NULL,NULL);
INSERT INTO "usage" VALUES(9,'low_cpu','e,1798767328,700,0,0',NULL,NULL);
INSERT INTO "usage" VALUES(10,'low_cpu',NULL,'{"source": "event_log", "sampled_at": 1798767328.0, "trusted_until": 1798768528.0, "figures": {"cpu_user_seconds": 0, "cpu_system_seconds": 0, "cpu_cores": 0.0}}','{"tracks":{"event_log":{"last":{"source":"event_log","time":1798767328.0,"origin":1798766628.0,"run":null,"final":true,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"total":{"source":"event_log","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"period":{"source":"event_log","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"closes_at":1798767228.0,"recent":[{"source":"event_log","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}}]}}}');
INSERT INTO "usage" VALUES(11,'low_cpu',NULL,'{"source": "event_log", "sampled_at": 1798767328.0, "trusted_until": 1798768528.0, "figures": {"cpu_user_seconds": 0, "cpu_system_seconds": 0, "cpu_cores": 0.0}}','{"tracks":{"event_log":{"last":{"source":"event_log","time":1798767328.0,"origin":1798766628.0,"run":null,"final":true,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"total":{"source":"event_log","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"period":{"source":"event_log","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}},"closes_at":1798767228.0,"recent":[{"source":"event_log","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":0.0,"cpu_system_seconds":0.0}}]}}}');
INSERT INTO "usage" VALUES(12,'memory_pressure',NULL,'{"source": "probe", "sampled_at": 1798767328.0, "trusted_until": 1798768648.0, "figures": {"cpu_user_seconds": 600.0, "cpu_system_seconds": 600.0, "peak_memory_bytes": 123456789.0, "read_bytes": 123456789.0, "write_bytes": 123456789.0, "read_ops": 600.0, "write_ops": 600.0, "disk_read_bytes": 123456789.0, "disk_write_bytes": 123456789.0, "major_faults": 600.0, "probe_cpu_seconds": 600.0, "probe_memory_bytes": 123456789.0, "cpu_wait_seconds": 600.0, "samples": 600.0, "low_samples": 600.0, "blocked_samples": 600.0, "max_cpu_cores": 600.0, "max_memory_bytes": 123456789.0, "max_swap_bytes": 123456789.0, "max_threads": 600.0, "max_cache_bytes": 123456789.0, "oom_kills": 600.0, "granted_cpus": 600.0, "memory_bytes": 123456789.0, "swap_bytes": 123456789.0, "threads": 600.0, "cache_bytes": 123456789.0, "cpu_cores": 1.7142857142857142, "read_bytes_per_second": 176366.84142857144, "write_bytes_per_second": 176366.84142857144}}','{"id":1798766628,"tracks":{"probe":{"last":{"source":"probe","time":1798767328.0,"origin":1798766628.0,"run":1798766628,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"total":{"source":"probe","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"period":{"source":"probe","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"closes_at":1798767228.0,"recent":[{"source":"probe","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}}]}}}');
INSERT INTO "usage" VALUES(13,'memory_pressure',NULL,'{"source": "probe", "sampled_at": 1798767328.0, "trusted_until": 1798768648.0, "figures": {"cpu_user_seconds": 600.0, "cpu_system_seconds": 600.0, "peak_memory_bytes": 123456789.0, "read_bytes": 123456789.0, "write_bytes": 123456789.0, "read_ops": 600.0, "write_ops": 600.0, "disk_read_bytes": 123456789.0, "disk_write_bytes": 123456789.0, "major_faults": 600.0, "probe_cpu_seconds": 600.0, "probe_memory_bytes": 123456789.0, "cpu_wait_seconds": 600.0, "samples": 600.0, "low_samples": 600.0, "blocked_samples": 600.0, "max_cpu_cores": 600.0, "max_memory_bytes": 123456789.0, "max_swap_bytes": 123456789.0, "max_threads": 600.0, "max_cache_bytes": 123456789.0, "oom_kills": 600.0, "granted_cpus": 600.0, "memory_bytes": 123456789.0, "swap_bytes": 123456789.0, "threads": 600.0, "cache_bytes": 123456789.0, "cpu_cores": 1.7142857142857142, "read_bytes_per_second": 176366.84142857144, "write_bytes_per_second": 176366.84142857144}}','{"id":1798766628,"tracks":{"probe":{"last":{"source":"probe","time":1798767328.0,"origin":1798766628.0,"run":1798766628,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"total":{"source":"probe","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"period":{"source":"probe","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}},"closes_at":1798767228.0,"recent":[{"source":"probe","end":1798767328.0,"seconds":700.0,"figures":{"cpu_user_seconds":600.0,"cpu_system_seconds":600.0,"peak_memory_bytes":123456789.0,"read_bytes":123456789.0,"write_bytes":123456789.0,"read_ops":600.0,"write_ops":600.0,"disk_read_bytes":123456789.0,"disk_write_bytes":123456789.0,"major_faults":600.0,"probe_cpu_seconds":600.0,"probe_memory_bytes":123456789.0,"cpu_wait_seconds":600.0,"samples":600.0,"low_samples":600.0,"blocked_samples":600.0,"max_cpu_cores":600.0,"memory_bytes":123456789.0,"max_memory_bytes":123456789.0,"swap_bytes":123456789.0,"max_swap_bytes":123456789.0,"threads":600.0,"max_threads":600.0,"cache_bytes":123456789.0,"max_cache_bytes":123456789.0,"oom_kills":600.0,"granted_cpus":600.0}}]}}}');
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
INSERT INTO "usage_group" VALUES('1',1,'tester',1798766578.0,0.0,0.0,0.0,0.0,'[0.0, 0]',NULL,NULL);
INSERT INTO "usage_group" VALUES('2',2,'tester',1798766598.0,0.0,0.0,0.0,0.0,'[0.0, 0]',NULL,NULL);
INSERT INTO "usage_group" VALUES('3',3,'tester',1798766608.0,0.0,0.0,0.0,0.0,'[0]',NULL,NULL);
INSERT INTO "usage_group" VALUES('4',4,'tester',1798767333.0,1200.0,1400.0,123456789.0,134217728.0,'[700.0]',NULL,NULL);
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
CREATE TABLE written_files (
	sweep_id INTEGER NOT NULL, 
	sure JSON NOT NULL, 
	likely JSON NOT NULL, 
	suspected JSON NOT NULL, 
	PRIMARY KEY (sweep_id), 
	FOREIGN KEY(sweep_id) REFERENCES sweep (id)
);
INSERT INTO "written_files" VALUES(1,'[]','["FOLDER/[0-9]*.json"]','{}');
INSERT INTO "written_files" VALUES(4,'["FOLDER/out.[0-9]*"]','["FOLDER/out.[0-9]*"]','{}');
CREATE INDEX transition_by_job ON transition (job);
CREATE INDEX usage_unsettled ON usage (job) WHERE run IS NOT NULL;
CREATE INDEX usage_period_by_age ON usage_period (ended_at);
CREATE UNIQUE INDEX revision_by_digest ON revision (sweep_id, digest);
CREATE INDEX job_by_sweep ON job (sweep_id, ended_at);
CREATE INDEX job_by_id ON job (cluster, proc);
CREATE INDEX job_open ON job (schedd, sweep_id) WHERE next_step != 'closed';
CREATE UNIQUE INDEX job_by_token ON job (token) WHERE next_step != 'closed';
CREATE UNIQUE INDEX one_live_attempt ON attempt (sweep_id, "index") WHERE state IN ('live', 'outdated', 'cancelling');
CREATE INDEX attempt_recalled ON attempt (job, state) WHERE state IN ('outdated', 'cancelling');
CREATE INDEX item_by_cause ON item (sweep_id, state, cause, "index") WHERE cause IS NOT NULL;
CREATE INDEX item_by_state ON item (sweep_id, state, demand, rank);
CREATE UNIQUE INDEX record_by_digest ON record (sweep_id, digest);
CREATE INDEX member_by_group ON group_member (sweep_id, owner, place, "index");
CREATE INDEX attempt_by_job ON attempt (job, state);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('job',15);
INSERT INTO "sqlite_sequence" VALUES('sweep',5);
INSERT INTO "sqlite_sequence" VALUES('record',5);
INSERT INTO "sqlite_sequence" VALUES('transition',40);
COMMIT;
