//! A link to a server on loopback, which can be cut, held up, silenced or led elsewhere.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub type Picker = fn(&[u8]) -> bool;

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// With none, connections are closed at once.
    pub server: Option<u16>,
    /// Bytes wait, and none is lost.
    pub is_held: bool,
    /// The next request that this picks gets through, and its connection is cut in place of the reply.
    pub loses_reply_to: Option<Picker>,
    pub lost_replies: usize,
    /// Changes what clients send.
    pub forgery: Option<fn(&mut [u8])>,
    connections: Vec<Arc<Connection>>,
    is_over: bool,
}

struct Connection {
    /// To the client, and to the server.
    sockets: [TcpStream; 2],
    is_silent: AtomicBool,
    loses_reply: AtomicBool,
}

impl Connection {
    fn cut(&self) {
        self.sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

impl Proxy {
    pub fn new(port: u16, server: u16) -> Self {
        let state = Arc::new(Mutex::new(State { server: Some(server), ..State::default() }));
        let (listener, shared) = (TcpListener::bind(("127.0.0.1", port)).unwrap(), state.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.lock().unwrap().is_over) {
                let mut state = shared.lock().unwrap();
                let Some(Ok(server)) = state.server.map(|port| TcpStream::connect(("127.0.0.1", port))) else {
                    continue;
                };
                let connection = Arc::new(Connection {
                    sockets: [client, server],
                    is_silent: false.into(),
                    loses_reply: false.into(),
                });
                state.connections.push(connection.clone());
                for from in [0, 1] {
                    let (connection, shared) = (connection.clone(), shared.clone());
                    std::thread::spawn(move || relay(&connection, from, &shared));
                }
            }
        });
        Self { port, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn cut(&self) {
        self.state().connections.drain(..).for_each(|connection| connection.cut());
    }

    /// The connections that are open stay so, and pass nothing on, not even their end. New ones work.
    pub fn silence(&self) {
        self.state().connections.iter().for_each(|connection| connection.is_silent.store(true, SeqCst));
    }

    pub fn cut_the_silent(&self) {
        self.state().connections.extract_if(.., |open| open.is_silent.load(SeqCst)).for_each(|silent| silent.cut());
    }

    pub fn lead_to(&self, server: u16) {
        self.state().server = Some(server);
        self.cut();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state().is_over = true;
        self.cut();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(connection: &Arc<Connection>, from: usize, shared: &Mutex<State>) {
    let (mut input, mut output, is_request) = (&connection.sockets[from], &connection.sockets[1 - from], from == 0);
    let _ = output.set_nodelay(true);
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = input.read(&mut buffer) {
        let bytes = &mut buffer[..count];
        while shared.lock().is_ok_and(|state| state.is_held && !state.is_over) {
            std::thread::sleep(Duration::from_millis(10));
        }
        if connection.is_silent.load(SeqCst) {
            continue;
        }
        let mut state = shared.lock().unwrap();
        if is_request {
            state.forgery.iter().for_each(|forge| forge(bytes));
            if state.loses_reply_to.take_if(|picks| picks(bytes)).is_some() {
                connection.loses_reply.store(true, SeqCst);
            }
        } else if connection.loses_reply.load(SeqCst) {
            state.lost_replies += 1;
            break;
        }
        drop(state);
        if output.write_all(bytes).is_err() {
            break;
        }
    }
    if !connection.is_silent.load(SeqCst) {
        connection.cut();
        shared.lock().unwrap().connections.retain(|other| !Arc::ptr_eq(other, connection));
    }
}
